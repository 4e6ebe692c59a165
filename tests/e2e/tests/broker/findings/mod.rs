//! Buggy consumers, each of which raises exactly its own finding, and healthy ones that raise none.

/// Makes a test of `story` for each of the named [`app::Client`]s, or for all four.
macro_rules! on_clients {
    ($story:ident) => {
        on_clients!($story: java, java_848, librdkafka, librdkafka_848);
    };
    ($story:ident: $($client:ident),+) => {
        mod $story {
            $(
                #[test]
                fn $client() {
                    super::$story($crate::findings::app::Client::$client());
                }
            )+
        }
    };
}

mod app;
mod audit;
mod causes;
mod churn;
mod endings;
mod handovers;
mod healthy;
mod identity;
mod lookalikes;
mod losses;
mod options;
mod rebalances;
mod reshapes;
mod run;
mod spring;
mod standstills;
mod streams;
mod transactions;
mod trends;
mod verdict;
mod worker;
mod wrong_commits;
