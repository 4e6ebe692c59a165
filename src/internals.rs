//! What the benchmarks and the fuzz targets reach for. Not a stable interface.

pub mod exercise;
pub mod exercise_capture;
pub mod recording;

pub use crate::lag::{Lag, Settings};

pub mod finding {
    pub use crate::finding::*;
}

pub mod lag {
    pub use crate::lag::*;
}

pub mod observation {
    pub use crate::observation::*;
}

pub mod snapshot {
    pub use crate::snapshot::*;
}

pub mod tap {
    pub use crate::tap::*;
}

pub mod wire {
    pub use crate::wire::*;
}
