//! Runs one executor for nodes that are checked, and so join it, at different times.

use futures::FutureExt;
use futures::future::{Fuse, FusedFuture};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::Instant;

use super::NodeOutcome;
use super::driver::{Driver, Requests};
use super::executor::{Closing, Paused};
use super::nodes::Nodes;
use crate::cluster::Client;
use crate::drain::events::{Observer, Silent};
use crate::drain::options::Options;
use crate::drain::plan::Planner;
use crate::drain::snapshot::{DryRuns, Snapshot};
use crate::k8s::Str;
use crate::report::Finding;

/// Nodes that have passed their check, and what that check was made from.
pub struct Joining {
    pub nodes: Vec<Str>,
    /// It covers the nodes that are being drained already, too.
    pub cluster: Box<Snapshot>,
    pub dry_runs: DryRuns,
}

/// Drains the nodes that arrive on `joins`, until that is closed. They share every PDB and each
/// workload's spare replicas. `on_end` gets each node's outcome as soon as it has one.
pub async fn execute_shared(
    client: &Client,
    options: &Options,
    mut joins: UnboundedReceiver<Joining>,
    interrupt: impl Future<Output = ()> + Clone,
    observer: &mut impl Observer,
    on_end: impl Fn(Vec<NodeOutcome>, Vec<Finding>),
) {
    // While no node is being drained there is nothing to watch or to remember.
    while let Some(first) = joins.recv().await {
        let (driver, inbox) = Driver::new(client, options);
        let mut requests = Requests::new(&driver, inbox);
        let close = async |closing: Closing| {
            let (nodes, findings) = driver.close(closing, &mut Silent).await;
            on_end(nodes, findings);
        };
        // Two rollbacks of one Deployment's surges must not overlap, so closings take turns.
        let mut closing = Box::pin(Fuse::terminated());
        let mut interrupt = Box::pin(interrupt.clone());
        let mut paused = Paused::new(driver.run.clone(), Nodes::shared(options));
        let mut joining = first;
        'joins: loop {
            let planner = Planner::new(&joining.cluster, options, &joining.nodes);
            let plan = planner.plan(&joining.nodes, &joining.dry_runs);
            let mut executor = paused.resume(&planner, &plan, Instant::now());
            let mut is_interrupted = interrupt.as_mut().now_or_never().is_some();
            while !is_interrupted {
                requests.step(&mut executor, observer);
                if closing.is_terminated() {
                    match executor.close_ended() {
                        Some(ended) => closing.set(close(ended).fuse()),
                        None if !executor.has_open_nodes() => break 'joins,
                        None => {}
                    }
                }
                tokio::select! {
                    biased;
                    () = &mut interrupt => is_interrupted = true,
                    () = &mut closing => {}
                    Some(next) = joins.recv() => {
                        paused = executor.pause();
                        drop((plan, planner));
                        joining = next;
                        continue 'joins;
                    }
                    () = requests.await_news() => {}
                }
            }
            requests.wind_down(&mut executor, observer).await;
            if !closing.is_terminated() {
                closing.await;
            }
            close(executor.close()).await;
            break;
        }
        observer.progress(&[]);
    }
}
