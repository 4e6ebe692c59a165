//! Authentication of lagtap's own connections.

use std::{fmt, str::FromStr, time::Duration};

use rsasl::prelude::{Mechname, SASLClient, SASLConfig, Session, State};

use super::{connection::Connection, error::Cause};
use crate::{
    observation::{ErrorCode, Name},
    wire::request::{SaslAuthenticate, SaslHandshake},
};

const UNSUPPORTED_SASL_MECHANISM: ErrorCode = ErrorCode(33);

#[derive(Clone, PartialEq, Eq)]
pub struct Sasl {
    pub mechanism: Mechanism,
    pub username: String,
    pub password: String,
}

impl fmt::Debug for Sasl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sasl")
            .field("mechanism", &self.mechanism)
            .field("username", &self.username)
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    ScramSha256,
    ScramSha512,
}

impl Mechanism {
    fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::ScramSha256 => "SCRAM-SHA-256",
            Self::ScramSha512 => "SCRAM-SHA-512",
        }
    }
}

impl fmt::Display for Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Mechanism {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        [Self::Plain, Self::ScramSha256, Self::ScramSha512]
            .into_iter()
            .find(|mechanism| mechanism.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| "expected PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512".to_owned())
    }
}

/// The mechanisms that the listener offers, or `None` if it doesn't use SASL. Uses up `connection`.
pub(super) async fn offered(mut connection: Connection) -> Option<Vec<Name>> {
    let ((error, offered), _) = connection.exchange(&SaslHandshake("")).await.ok()?;
    (error == Some(UNSUPPORTED_SASL_MECHANISM)).then_some(offered)
}

impl Sasl {
    /// Returns how long the session lasts, if the broker limits it.
    pub(super) async fn authenticate(
        &self,
        connection: &mut Connection,
    ) -> Result<Option<Duration>, Cause> {
        match connection.exchange(&SaslHandshake(self.mechanism.name())).await?.0 {
            (None, _) => {}
            (Some(UNSUPPORTED_SASL_MECHANISM), offered) => {
                return Err(Cause::OtherMechanisms(offered));
            }
            (Some(_), _) => return Err(Cause::HasNoSasl),
        }
        let bare = connection.version::<SaslHandshake>() == Some(0);
        let (mut session, mut challenge, mut lifetime) = (self.start()?, None, None);
        loop {
            let (state, token);
            (session, state, token) = step(session, challenge.take()).await?;
            if state.has_sent_message() {
                let answer;
                (answer, lifetime) = send(connection, &token, bare).await?;
                challenge = Some(answer);
            }
            if state.is_finished() {
                return Ok(lifetime);
            }
        }
    }

    fn start(&self) -> Result<Session, Cause> {
        let (username, password) = (self.username.clone(), self.password.clone());
        let config = SASLConfig::with_credentials(None, username, password).map_err(refused)?;
        let name = Mechname::parse(self.mechanism.name().as_bytes()).map_err(refused)?;
        SASLClient::new(config).start_suggested(&[name]).map_err(refused)
    }
}

/// SCRAM hashes the password thousands of times, which must not hold up the runtime's other tasks.
async fn step(
    mut session: Session,
    challenge: Option<Vec<u8>>,
) -> Result<(Session, State, Vec<u8>), Cause> {
    let work = tokio::task::spawn_blocking(move || {
        let mut token = Vec::new();
        let state = session.step(challenge.as_deref(), &mut token).map_err(refused)?;
        Ok((session, state, token))
    });
    work.await.map_err(refused)?
}

/// After a v0 handshake, tokens go `bare`, and a broker refuses one by closing the connection.
async fn send(
    connection: &mut Connection,
    token: &[u8],
    bare: bool,
) -> Result<(Vec<u8>, Option<Duration>), Cause> {
    if !bare {
        return connection.exchange(&SaslAuthenticate(token)).await?.0.map_err(Cause::Credentials);
    }
    match connection.exchange_bare(token).await {
        Ok(answer) => Ok((answer, None)),
        Err(Cause::Io(_)) => Err(refused("it closed the connection")),
        Err(other) => Err(other),
    }
}

fn refused(why: impl fmt::Display) -> Cause {
    Cause::Credentials(why.to_string())
}

/// How long to wait after a failed login that follows `failures` others. Each try is a line in the
/// broker's security log, but the first may have met a broker that was starting.
pub fn login_backoff(failures: u32) -> Duration {
    const MIN: Duration = Duration::from_secs(20);
    const MAX: Duration = Duration::from_secs(600);
    MIN.saturating_mul(2_u32.saturating_pow(failures)).min(MAX)
}
