//! lagtap between real clients and one shared cluster of three real brokers.
