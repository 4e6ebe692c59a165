//! HTTP on loopback.

use lagtap_e2e::PATIENCE;

/// A client that returns an error's body like any other, since that says what went wrong.
pub fn agent() -> ureq::Agent {
    let config = ureq::Agent::config_builder().proxy(None).timeout_global(Some(PATIENCE));
    config.http_status_as_error(false).build().into()
}

/// The body, if there is an answer and it is a success.
pub fn get(address: &str, path: &str) -> Option<String> {
    let mut answer = agent().get(format!("http://{address}{path}")).call().ok()?;
    answer.status().is_success().then(|| answer.body_mut().read_to_string().unwrap())
}
