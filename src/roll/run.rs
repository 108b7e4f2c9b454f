//! A roll that is meant: check it, ask, record it on the pool, and carry it out.

use std::pin::pin;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::driver::Driver;
use super::error::Error;
use super::events::Observer;
use super::machine::Roll;
use super::options::Options;
use super::plan::{self, Plan};
use super::pool::{self, Pool};
use super::process::{Launcher, ProcessGroups};
use super::record::{Phase, RollRecord};
use super::run_folder::{self, RunFolder};
use super::writes::{self, RecordWrite};
use super::{check, liveness, undo, view};
use crate::authz::caller;
use crate::cluster::{Client, Source};
use crate::k8s::{Kind, Str};
use crate::report::{Finding, Report};

/// For the writes by which a run that has stopped says so. The user may be waiting at a terminal.
const LAST_WRITES: Duration = Duration::from_secs(5);

/// Whoever decides whether the roll goes ahead.
#[expect(async_fn_in_trait, reason = "a roll runs on one thread")]
pub trait Prompt {
    type Error: From<Error>;

    /// Shows the report of the check, which lets the roll start.
    async fn show(&self, report: &Report) -> Result<(), Self::Error>;
    /// In its place, for a roll that has nodes in the middle of their maintenance.
    fn resuming(&self, done: usize, total: usize);
    /// Says what keeps the roll from starting for now.
    fn waiting(&self, text: &str);
    /// Asked before any write, with the nodes that are not done.
    async fn confirm(&self, nodes: &[&Str]) -> Result<bool, Self::Error>;
    /// Called just before the first write. The future ends when the roll is to wind down.
    fn interrupted(&self, commands: &ProcessGroups) -> impl Future<Output = ()>;
}

pub enum Ending {
    /// The check found an error.
    Refused(Report),
    Declined(Report),
    Executed {
        report: Report,
        /// What the check found, and has been shown.
        foreseen: Vec<Finding>,
        is_interrupted: bool,
    },
}

/// Everything that the roll reads of nodes, pods and Services comes from one watch of each.
pub async fn roll<P: Prompt>(
    source: &Source,
    client: &Client,
    options: &Options,
    prompt: &P,
    observer: &impl Observer,
) -> Result<Ending, P::Error> {
    let client = client.with_watch_cache([Kind::NODE, Kind::POD, Kind::SERVICE]);
    let cached = Source { files: None, server: Some(client.clone()) };
    let run = Run { source, cached: &cached, client: &client, options };
    tokio::select! {
        biased;
        () = client.keep_cache_current() => unreachable!("the watches never end"),
        ending = Box::pin(run.check_and_carry_out(prompt, observer)) => ending,
    }
}

struct Run<'r> {
    /// For a read that must show this run's own last write.
    source: &'r Source,
    cached: &'r Source,
    client: &'r Client,
    options: &'r Options,
}

impl Run<'_> {
    async fn check_and_carry_out<P: Prompt>(
        &self,
        prompt: &P,
        observer: &impl Observer,
    ) -> Result<Ending, P::Error> {
        let Self { cached, options, .. } = *self;
        let mut pool = Pool::read(cached, options).await?;
        check::find_programs(&pool, options)?;
        let tell = |text: &str| prompt.waiting(text);
        let earlier_run =
            liveness::await_end(cached, &pool.record.roll, options.wait_timeout, tell).await?;
        let earlier_run = earlier_run.map(|ended| ended.run);
        if earlier_run.is_some() {
            pool = Pool::read(cached, options).await?;
        }

        // A node that is half done can block the others until it is back. Each is checked on its turn.
        let mut plan = Plan::default();
        let declined = if pool.has_nodes_under_way() {
            let done = pool.nodes.iter().filter(|node| node.phase() == Some(Phase::Done));
            prompt.resuming(done.count(), pool.record.size);
            view::not_resumed()
        } else {
            plan = plan::make(cached, &pool, options).await?;
            let report = view::plan(&pool, options, plan.clone());
            if plan.is_refused {
                return Ok(Ending::Refused(view::not_started(report)));
            }
            prompt.show(&report).await?;
            let order: FxHashMap<&Str, usize> = plan.waves.iter().flatten().zip(0..).collect();
            pool.nodes.sort_by_key(|node| order.get(&node.name).copied());
            view::not_started(report)
        };
        let unfinished = (pool.nodes.iter())
            .filter(|node| node.phase() != Some(Phase::Done) && !plan.blocked.contains(&node.name));
        if !prompt.confirm(&Vec::from_iter(unfinished.map(|node| &node.name))).await? {
            return Ok(Ending::Declined(declined));
        }
        if earlier_run.is_none() {
            let user = caller(self.client).await.ok().flatten();
            pool.record.user = user.map(|subject| subject.user.into());
        }
        Ok(self.carry_out(&pool, plan, earlier_run, prompt, observer).await?)
    }

    async fn carry_out(
        &self,
        pool: &Pool,
        plan: Plan,
        earlier_run: Option<Str>,
        prompt: &impl Prompt,
        observer: &impl Observer,
    ) -> Result<Ending, Error> {
        let Self { source, cached, client, options } = *self;
        let record = &pool.record;
        let folder =
            RunFolder::create(&record.run, client.kubeconfig()).map_err(Error::RunFolder)?;
        let groups = ProcessGroups::default();
        let started = Instant::now();
        let mut interrupt = pin!(prompt.interrupted(&groups));
        if let Err(error) = enrol(client, pool).await {
            self.sign_off(record).await;
            return Err(error);
        }
        if let Some(run) = earlier_run {
            run_folder::remove(&run);
        }

        let launcher = Launcher { groups: &groups, folder: &folder };
        let driver = Driver { source: cached, client, options, record, launcher, observer };
        let roll = Roll::new(pool, &plan.blocked, options, Instant::now());
        let mut outcome = driver.drive(roll, &mut interrupt).await;
        let mut left_over = Vec::new();
        if outcome.is_finished() {
            left_over = undo::finish(source, client, options, record).await;
        }
        if outcome.is_finished() && left_over.is_empty() {
            run_folder::remove(&record.run);
        } else {
            self.sign_off(record).await;
        }
        outcome.findings.extend(left_over);
        let is_interrupted = outcome.is_interrupted && !outcome.is_finished();
        let report = view::outcome(outcome, &plan.findings, options, started.elapsed());
        Ok(Ending::Executed { report, foreseen: plan.findings, is_interrupted })
    }

    /// Notes in the run's records that it has ended, which also removes its taints. If that fails,
    /// its folder stays, so that the next run on this machine need not wait to learn the same.
    async fn sign_off(&self, own: &RollRecord) {
        let end = |record: &mut RollRecord| {
            if record.run == own.run {
                record.renewed = None;
            }
        };
        let read = tokio::time::timeout(LAST_WRITES, pool::read_nodes(self.source));
        let Ok(Ok(nodes)) = read.await else { return };
        let nodes = nodes.iter().filter(|node| node.is_in_roll(&own.roll));
        let written = stream::iter(nodes)
            .map(|node| writes::amend(self.client, &node.name, LAST_WRITES, end))
            .buffer_unordered(writes::AT_ONCE);
        if written.try_collect::<Vec<_>>().await.is_ok() {
            run_folder::remove(&own.run);
        }
    }
}

/// Makes every node this run's. A new roll takes two passes, so that a later run can tell a node
/// that the first pass missed from one that has joined since.
async fn enrol(client: &Client, pool: &Pool) -> Result<(), Error> {
    let selected = RollRecord { phase: Phase::Selected, ..pool.record.clone() };
    let write_all = async |writes: Vec<RecordWrite>| {
        let send = async |write: RecordWrite| match write.send(client, writes::PATIENCE).await {
            Ok(_) | Err(writes::Error::Deleted) => Ok(()),
            Err(source) => Err(Error::Record { node: write.node, source: source.into() }),
        };
        let sent = stream::iter(writes).map(send).buffer_unordered(writes::AT_ONCE);
        sent.try_collect::<()>().await
    };
    let nodes = || pool.nodes.iter();
    let mut last: Vec<_> =
        nodes().map(|it| RecordWrite::on(it, Some(pool.record_for(it)))).collect();
    if !pool.is_resumed {
        write_all(nodes().map(|it| RecordWrite::on(it, Some(selected.clone()))).collect()).await?;
        last.iter_mut().for_each(|write| write.expected = Some(selected.clone()));
    }
    write_all(last).await
}
