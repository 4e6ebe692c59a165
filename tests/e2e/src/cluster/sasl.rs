//! The test clusters' one account, and client properties that log in with it.

use std::sync::LazyLock;

use crate::{Properties, scratch_dir};

pub const USER: &str = "reader";
pub const PASSWORD: &str = "reader-test-password";

macro_rules! java {
    ($mechanism:literal, $module:literal) => {
        java!($mechanism, $module, r#"username="reader" password="reader-test-password""#)
    };
    ($mechanism:literal, $module:literal, $options:literal) => {
        &[
            ("security.protocol", "SASL_PLAINTEXT"),
            ("sasl.mechanism", $mechanism),
            (
                "sasl.jaas.config",
                concat!("org.apache.kafka.common.security.", $module, " required ", $options, ";"),
            ),
        ]
    };
}

pub const JAVA_PLAIN: Properties = java!("PLAIN", "plain.PlainLoginModule");
pub const JAVA_SCRAM_256: Properties = java!("SCRAM-SHA-256", "scram.ScramLoginModule");
pub const JAVA_SCRAM_512: Properties = java!("SCRAM-SHA-512", "scram.ScramLoginModule");
pub const JAVA_OAUTHBEARER: Properties = java!(
    "OAUTHBEARER",
    "oauthbearer.OAuthBearerLoginModule",
    r#"unsecuredLoginStringClaim_sub="reader""#
);

/// librdkafka is built without OpenSSL here, and so has no other mechanism.
pub const LIBRDKAFKA_PLAIN: Properties = &[
    ("security.protocol", "SASL_PLAINTEXT"),
    ("sasl.mechanism", "PLAIN"),
    ("sasl.username", USER),
    ("sasl.password", PASSWORD),
];

/// The options with which lagtap's own connections log in.
pub fn lagtap_options(mechanism: &str) -> [&str; 6] {
    static PASSWORD_FILE: LazyLock<String> = LazyLock::new(|| {
        let file = scratch_dir().join("password");
        std::fs::write(&file, format!("{PASSWORD}\n")).unwrap();
        file.display().to_string()
    });
    ["--sasl-mechanism", mechanism, "--sasl-username", USER, "--sasl-password-file", &PASSWORD_FILE]
}
