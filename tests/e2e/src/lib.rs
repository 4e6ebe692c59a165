//! Real brokers and real clients for the end-to-end tests.
