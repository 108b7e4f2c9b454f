//! Runs one executor for nodes that are checked, and so join it, at different times.
//!
//! The check is the simulation that runs before the drain.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{Fuse, FusedFuture};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::NodeOutcome;
use super::driver::{Driver, now};
use super::executor::{Closing, Executor, Run};
use super::nodes::Nodes;
use super::requests::Requests;
use crate::cluster::Client;
use crate::drain::events::{Observer, Silent};
use crate::drain::options::Options;
use crate::drain::plan::Planner;
use crate::drain::snapshot::{DryRuns, Snapshot};
use crate::k8s::Str;
use crate::report::Finding;

/// A run with up to this many workloads takes a step for each event.
const FEW_WORKLOADS: usize = 30;
/// Each further workload adds this much to the least time between two steps.
const INTERVAL_PER_WORKLOAD: Duration = Duration::from_millis(1);
const LONGEST_INTERVAL: Duration = Duration::from_millis(250);

/// Nodes that have passed their check, and what that check was made from.
pub struct Joining {
    pub nodes: Vec<Str>,
    /// The check's snapshot, which also covers the nodes that are being drained already.
    pub cluster: Box<Snapshot>,
    pub dry_runs: DryRuns,
    /// [`Options::only_pods`] from now on, for the nodes that are being drained already too.
    pub only_pods: Option<BTreeSet<Str>>,
}

/// Drains the nodes that arrive on `joins`, until that channel is closed. The nodes share every PDB
/// and each workload's spare replicas. `on_end` gets each node's outcome as soon as there is one.
pub async fn execute_shared(
    client: &Client,
    options: &Options,
    mut joins: UnboundedReceiver<Joining>,
    interrupt: impl Future<Output = ()> + Clone,
    observer: &mut impl Observer,
    on_end: impl Fn(Vec<NodeOutcome>, Vec<Finding>),
) {
    // While no node is being drained there is nothing to watch or to remember, so a run ends whenever
    // its last node does, and the next node to join starts another.
    while let Some(first) = joins.recv().await {
        run_until_idle(client, options, first, &mut joins, interrupt.clone(), observer, &on_end)
            .await;
        observer.progress(&[]);
    }
}

/// Drains the nodes of `joining`, and those that join meanwhile, until all have ended.
async fn run_until_idle(
    client: &Client,
    options: &Options,
    mut joining: Joining,
    joins: &mut UnboundedReceiver<Joining>,
    interrupt: impl Future<Output = ()>,
    observer: &mut impl Observer,
    on_end: &impl Fn(Vec<NodeOutcome>, Vec<Finding>),
) {
    let (sender, inbox) = unbounded_channel();
    let requests = Requests::new(client, options, sender);
    let mut driver = Driver::new(&requests, inbox);
    let clean_up = async |closing: Closing| {
        let outcome = requests.clean_up(closing, &mut Silent).await;
        on_end(outcome.nodes, outcome.findings);
    };
    // Two rollbacks of one Deployment's surges must not overlap, so one cleanup runs at a time.
    let mut cleanup = Box::pin(Fuse::terminated());
    let mut interrupt = Box::pin(interrupt);
    let mut run = Run::new(requests.run_name.clone(), Nodes::shared(options));
    'joins: loop {
        let options = Options { only_pods: joining.only_pods.take(), ..options.clone() };
        let planner = Planner::new(&joining.cluster, &options, &joining.nodes);
        let plan = planner.plan(&joining.nodes, &joining.dry_runs);
        let mut executor = Executor::resume(run, &planner, &plan, now());
        let mut is_interrupted = interrupt.as_mut().now_or_never().is_some();
        while !is_interrupted {
            driver.step(&mut executor, observer);
            if cleanup.is_terminated() {
                match executor.close_ended() {
                    Some(mut closing) => {
                        // A rollback deletes the replacement, just when another drainer may evict
                        // the old pod on the strength of it. So the caller resumes such a surge, or
                        // rolls it back once the node is in service again.
                        if options.has_other_drainer {
                            closing.surged.clear();
                        }
                        cleanup.set(clean_up(closing).fuse());
                    }
                    None if !executor.has_open_nodes() => return,
                    None => {}
                }
            }
            let interval = step_interval(executor.view().recovery.workload_count());
            tokio::select! {
                biased;
                () = &mut interrupt => is_interrupted = true,
                () = &mut cleanup => {}
                Some(next) = joins.recv() => {
                    run = executor.pause();
                    // Both borrow from the snapshot that `next` replaces.
                    drop(plan);
                    drop(planner);
                    joining = next;
                    continue 'joins;
                }
                () = driver.await_next_step_after(interval) => {}
            }
        }
        driver.wind_down(&mut executor, observer).await;
        if !cleanup.is_terminated() {
            cleanup.await;
        }
        clean_up(executor.close()).await;
        return;
    }
}

/// The least time between two steps. A step looks at every workload of the run, and each workload
/// brings events. With a step for each event, a wide roll would cost the square of its width.
fn step_interval(workloads: usize) -> Duration {
    let further = u32::try_from(workloads.saturating_sub(FEW_WORKLOADS)).unwrap_or(u32::MAX);
    INTERVAL_PER_WORKLOAD.saturating_mul(further).min(LONGEST_INTERVAL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_run_with_many_workloads_is_paced_and_never_by_more_than_250_ms() {
        for (workloads, millis) in
            [(0, 0), (30, 0), (32, 2), (130, 100), (280, 250), (5000, 250), (usize::MAX, 250)]
        {
            assert_eq!(step_interval(workloads), Duration::from_millis(millis), "{workloads}");
        }
    }
}
