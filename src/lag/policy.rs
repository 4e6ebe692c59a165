//! What the lag core does differently for each command. Nothing else in it tests the command.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Proxy,
    Run,
    Watch,
}

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// Consumers' traffic is seen. Otherwise all comes from probes, and every offset that the
    /// broker has stored is tracked.
    pub sees_traffic: bool,
    /// One report is made when every consumer has ended. So a consumer that leaves stays in sight,
    /// and what it left uncommitted is judged only then, since a later one may yet commit it.
    pub reports_at_end: bool,
    /// A partition whose consumer has left goes once another has taken it over, or after
    /// `--forget-after`.
    pub forgets_departed: bool,
}

impl Policy {
    pub fn of(mode: Mode) -> Self {
        match mode {
            Mode::Proxy => {
                Self { sees_traffic: true, reports_at_end: false, forgets_departed: true }
            }
            Mode::Run => Self { sees_traffic: true, reports_at_end: true, forgets_departed: false },
            Mode::Watch => {
                Self { sees_traffic: false, reports_at_end: false, forgets_departed: false }
            }
        }
    }
}
