//! A way to put questions to one broker, be it lagtap's own connection or a client's.

use super::{
    context::{Context, Stamp, Via},
    link::Link,
};
use crate::{
    observation::ClusterKey,
    relay::{Loan, LoanError},
    wire::{self, request::Request},
};

pub enum Line<'a> {
    Own(&'a mut Link),
    /// The loan is given up at the first answer that is throttled or fails.
    Borrowed(ClusterKey, Option<Loan>),
}

impl Line<'_> {
    /// Whether the broker can be asked now.
    pub async fn is_up(&mut self, context: &Context) -> bool {
        match self {
            Self::Own(link) => link.connection(context).await.is_some(),
            Self::Borrowed(_, loan) => loan.is_some(),
        }
    }

    /// The version that a question of this kind would be asked in, on a line that [is up](Self::is_up).
    pub async fn version<Q: Request>(&mut self, context: &Context) -> Option<i16> {
        match self {
            Self::Own(link) => link.connection(context).await?.version::<Q>(),
            Self::Borrowed(_, loan) => Q::version(loan.as_ref()?.versions()?.as_ref()),
        }
    }

    pub async fn request<Q: Request>(
        &mut self,
        context: &Context,
        question: &Q,
    ) -> Option<(Q::Response, Stamp)> {
        match self {
            Self::Own(link) => link.request(context, question).await,
            Self::Borrowed(cluster, loan) => borrow(context, *cluster, loan, question).await,
        }
    }
}

async fn borrow<Q: Request>(
    context: &Context,
    cluster: ClusterKey,
    held: &mut Option<Loan>,
    question: &Q,
) -> Option<(Q::Response, Stamp)> {
    // A version that the broker didn't advertise would make it close the client's connection.
    let Some(versions) = held.as_ref()?.versions() else {
        let why = "a client never asked its broker for API versions, so its connection can't be \
                   borrowed for probes. Give lagtap credentials with the --sasl-* options";
        context.warn_once("no versions", why);
        return None;
    };
    let request = question.request(Q::version(&versions)?, 0).ok()?;
    let loan = held.take()?;
    let asked = context.engine.now();
    let frame = match loan.request(request.bytes.clone()).await {
        Ok(frame) => frame,
        Err(LoanError::Unavailable) => return None,
        Err(_) => {
            context.count(Via::Borrow, Q::KEY, None);
            return None;
        }
    };
    let stamp = Stamp::new(&*context.engine, cluster, loan.broker(), loan.node(), asked);
    let throttled = wire::throttled(request.api, &frame);
    let answer = question.decode(&request, &frame).inspect_err(|why| {
        context.warn_once("malformed", format_args!("can't read a probe's answer: {why}"));
    });
    context.count(Via::Borrow, Q::KEY, answer.is_ok().then_some(throttled));
    if throttled {
        loan.rest();
    } else {
        *held = Some(loan);
    }
    Some((answer.ok()?, stamp))
}
