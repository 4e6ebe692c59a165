//! Which client library a consumer uses, so that advice can speak its language.

use crate::lag::model::view::PartitionView;

/// By the name that it gave in ApiVersions (KIP-511).
pub fn is_librdkafka(view: PartitionView<'_>) -> bool {
    let software = view
        .ownership()
        .latest()
        .and_then(|it| view.context.connections().software(it.connection()));
    software
        .is_some_and(|(name, _)| name.contains("rdkafka") || name.starts_with("confluent-kafka"))
}
