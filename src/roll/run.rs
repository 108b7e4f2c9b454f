//! The use case of a real roll: check it, ask the user, record it on the pool's nodes, and carry it out.
//!
//! A node's *turn* lasts from its drain until it is back in service.

use std::pin::pin;
use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::driver::Driver;
use super::error::Error;
use super::events::Observer;
use super::liveness::{self, EndedRun};
use super::machine::Roll;
use super::objects::{Node, node_ref};
use super::options::Options;
use super::plan::{self, Plan};
use super::pool::{self, Pool};
use super::process::Launcher;
use super::record::{Phase, RollRecord};
use super::writes::{self, RecordWrite};
use super::{check, ids, undo, view};
use crate::authz::caller;
use crate::cluster::{Client, Source};
use crate::concurrent::try_join_limited;
use crate::k8s::{Kind, Str};
use crate::report::{Command, Finding, Report, Severity};
use crate::subprocess::process_group::ProcessGroups;
use crate::subprocess::run_folder::{self, RunFolder};

/// The limit on the requests by which a run records that it has stopped. The user may be waiting.
const SIGN_OFF_TIMEOUT: Duration = Duration::from_secs(5);

/// Whoever is shown the plan, and decides whether the roll goes ahead.
pub(crate) trait Prompt {
    type Error: From<Error>;

    /// Shows the report of a plan that lets the roll start.
    async fn show_plan(&self, report: &Report) -> Result<(), Self::Error>;
    /// Is called in place of `show_plan` for a roll that has nodes in mid-maintenance.
    fn show_resumption(&self, done: usize, total: usize);
    /// Shows a sentence on what keeps the roll from starting for now.
    fn show_wait(&self, text: &str);
    /// Asks whether to roll these nodes. Nothing has been written yet.
    async fn confirm(&self, nodes: &[&Str]) -> Result<bool, Self::Error>;
    /// Is called just before the first write. The future ends when the user interrupts the roll.
    fn interrupted(&self, commands: &ProcessGroups) -> impl Future<Output = ()>;
}

/// How far a run has got, with its report.
pub(crate) enum Ending {
    /// A check found an error, and nothing was written.
    Refused(Report),
    /// The user said no, and nothing was written.
    Declined(Report),
    Executed {
        report: Report,
        /// The findings of the plan, which the user has been shown. The report leaves them out.
        foreseen: Vec<Finding>,
        is_interrupted: bool,
    },
}

/// Runs the roll. All that it reads of nodes, pods and Services comes from one watch of each.
pub(crate) async fn roll<P: Prompt>(
    source: &Source,
    client: &Client,
    options: &Options,
    prompt: &P,
    observer: &impl Observer,
) -> Result<Ending, P::Error> {
    let client = client.with_watch_cache([Kind::NODE, Kind::POD, Kind::SERVICE]);
    let cached = Source { files: None, server: Some(client.clone()) };
    let run = Run { uncached: source, cached: &cached, client: &client, options };
    client.while_cache_is_current(Box::pin(run.check_and_carry_out(prompt, observer))).await
}

/// What every step of one run needs.
struct Run<'r> {
    /// Reads from the server, for when the run's own last write must show.
    uncached: &'r Source,
    /// Reads from the watches.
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
        check::require_programs(&pool, options)?;
        let show_wait = |text: &str| prompt.show_wait(text);
        let earlier_run =
            liveness::await_end(cached, &pool.record.roll, options.wait_timeout, &show_wait)
                .await?;
        if let Some(earlier_run) = &earlier_run {
            pool = Pool::read(cached, options).await?;
            let findings = commands_that_may_run(&pool.nodes, earlier_run, options);
            if !findings.is_empty() {
                return Ok(Ending::Refused(view::not_resumed_report(findings)));
            }
        }

        // A half-done node can block the others' drains until it is back. So such a roll gets no plan,
        // and relies on the check of each node on its turn.
        let mut plan = Plan::default();
        let report_if_declined = if pool.has_half_done_nodes() {
            let done = pool.nodes.iter().filter(|node| node.is_done()).count();
            prompt.show_resumption(done, pool.record.size);
            view::not_resumed_report(Vec::new())
        } else {
            plan = plan::make(cached, &pool, options).await?;
            let report = view::plan_report(&pool, options, plan.clone());
            if plan.is_refused {
                return Ok(Ending::Refused(view::not_started_report(report)));
            }
            prompt.show_plan(&report).await?;
            sort_as_planned(&mut pool.nodes, &plan);
            view::not_started_report(report)
        };

        let is_to_roll = |node: &&Node| !node.is_done() && !plan.blocked.contains(&node.name);
        let names: Vec<&Str> =
            pool.nodes.iter().filter(is_to_roll).map(|node| &node.name).collect();
        if !prompt.confirm(&names).await? {
            return Ok(Ending::Declined(report_if_declined));
        }
        if earlier_run.is_none()
            && let Ok(Some(subject)) = caller(self.client).await
        {
            pool.record.user = Some(subject.user.into());
        }
        Ok(self.carry_out(&pool, plan, earlier_run, prompt, observer).await?)
    }

    /// Takes the nodes over, drives the state machine to its end, and cleans up after it.
    async fn carry_out(
        &self,
        pool: &Pool,
        plan: Plan,
        earlier_run: Option<EndedRun>,
        prompt: &impl Prompt,
        observer: &impl Observer,
    ) -> Result<Ending, Error> {
        let Self { uncached, cached, client, options } = *self;
        let record = &pool.record;
        let folder =
            RunFolder::create(&record.run, client.kubeconfig()).map_err(Error::RunFolder)?;
        let groups = ProcessGroups::default();
        let started = Instant::now();
        let mut interrupt = pin!(prompt.interrupted(&groups));
        if let Err(error) = enrol_nodes(client, pool).await {
            self.sign_off(record).await;
            return Err(error);
        }
        if let Some(earlier_run) = earlier_run {
            run_folder::remove(&earlier_run.run);
        }

        let launcher = Launcher { groups: &groups, folder: &folder };
        let driver = Driver { source: cached, client, options, record, launcher, observer };
        let roll = Roll::new(pool, &plan.blocked, options, Instant::now());
        let mut outcome = driver.drive(roll, &mut interrupt).await;

        let mut left_over = Vec::new();
        if outcome.is_finished() {
            left_over = undo::clean_up(uncached, client, options, &record.roll).await;
        }
        if outcome.is_finished() && left_over.is_empty() {
            run_folder::remove(&record.run);
        } else {
            self.sign_off(record).await;
        }
        outcome.findings.extend(left_over);
        let is_interrupted = outcome.is_interrupted && !outcome.is_finished();
        let report = view::outcome_report(outcome, &plan.findings, options, started.elapsed());
        Ok(Ending::Executed { report, foreseen: plan.findings, is_interrupted })
    }

    /// Notes in the run's records that it has ended, which also removes its taints. If that fails,
    /// the run's folder stays, so that the next run on this machine learns the same from the folder.
    async fn sign_off(&self, own: &RollRecord) {
        let mark_ended = |record: &mut RollRecord| {
            if record.run == own.run {
                record.renewed = None;
            }
        };
        let read = tokio::time::timeout(SIGN_OFF_TIMEOUT, pool::read_nodes(self.uncached));
        let Ok(Ok(nodes)) = read.await else { return };
        let amendments = nodes.iter().filter(|node| node.is_in_roll(&own.roll)).map(|node| {
            writes::amend_record(self.client, &node.name, SIGN_OFF_TIMEOUT, mark_ended)
        });
        if try_join_limited(writes::CONCURRENCY, amendments).await.is_ok() {
            run_folder::remove(&own.run);
        }
    }
}

/// An error for each node whose command may still be running on the machine of the earlier run. To go
/// on could run the command twice at once, or put the node in service under it. A reboot since the
/// command started is taken for its end, and an announced reboot is recorded only after its end.
fn commands_that_may_run(
    nodes: &[Node],
    earlier_run: &EndedRun,
    options: &Options,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for node in nodes.iter().filter(|node| earlier_run.may_still_run_command_for(node)) {
        let object = node_ref(&node.name);
        let has_ended = node
            .record()
            .is_some_and(|record| record.reboot_announced || node.has_rebooted(record));
        if has_ended || options.drain.policy.allows(ids::COMMAND_MAY_RUN, Some(&object)) {
            continue;
        }
        let message = "A run on another machine went silent during this node's command, \
            which may still be running there. Nothing was changed.";
        let finding = Finding::new(ids::COMMAND_MAY_RUN, Severity::Error, message)
            .hint("Resume on that machine. Or, once you know that the command has ended:")
            .command(Command::allow(&[ids::COMMAND_MAY_RUN], Some(&object)));
        findings.push(finding.on(object));
    }
    findings
}

/// Puts the nodes in the order of the plan's waves. Those that are in no wave come first.
fn sort_as_planned(nodes: &mut [Node], plan: &Plan) {
    let positions: FxHashMap<&Str, usize> = plan.waves.iter().flatten().zip(0..).collect();
    nodes.sort_by_key(|node| positions.get(&node.name).copied());
}

/// Gives every node of the pool this run's record. A new roll first gives each the phase `selected`,
/// so that a later run can tell a node that a killed run had not reached from one that joined since.
async fn enrol_nodes(client: &Client, pool: &Pool) -> Result<(), Error> {
    let selected = RollRecord { phase: Phase::Selected, ..pool.record.clone() };
    let mut first_pass = Vec::new();
    let mut second_pass = Vec::new();
    for node in &pool.nodes {
        let mut write = RecordWrite::replacing_record_of(node, Some(pool.record_for(node)));
        if !pool.is_resumed {
            first_pass.push(RecordWrite::replacing_record_of(node, Some(selected.clone())));
            write.expected = Some(selected.clone());
        }
        second_pass.push(write);
    }
    send_all(client, first_pass).await?;
    send_all(client, second_pass).await
}

/// Sends the writes, several at a time. A node that has been deleted is no error.
async fn send_all(client: &Client, record_writes: Vec<RecordWrite>) -> Result<(), Error> {
    let send = async |write: RecordWrite| match write.send(client, writes::TIMEOUT).await {
        Ok(_) | Err(writes::Error::Deleted) => Ok(()),
        Err(error) => Err(Error::Record { node: write.node, source: error.into() }),
    };
    try_join_limited(writes::CONCURRENCY, record_writes.into_iter().map(send)).await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Allowance;
    use crate::roll::machine::tests::{node, options};
    use crate::roll::options::Wait;

    #[test]
    fn a_command_on_another_machine_holds_the_roll_until_a_reboot_or_the_user_ends_it() {
        for (phase, is_elsewhere, boot_id, is_allowed, errors) in [
            (Phase::Running, true, "old", false, 1),
            (Phase::Running, true, "new", false, 0),
            (Phase::Running, true, "old", true, 0),
            (Phase::Running, false, "old", false, 0),
            (Phase::Waiting, true, "old", false, 0),
            (Phase::Draining, true, "old", false, 0),
        ] {
            let record = RollRecord {
                run: "killed".into(),
                phase,
                boot_id: Some("old".into()),
                ..RollRecord::default()
            };
            let nodes = [Node { record: Ok(Some(record)), boot_id: boot_id.into(), ..node("a") }];
            let run = EndedRun { run: "killed".into(), may_have_left_commands: is_elsewhere };
            let mut options = options(Wait::Ready, 1);
            if is_allowed {
                options
                    .drain
                    .policy
                    .allow
                    .push(Allowance { id: ids::COMMAND_MAY_RUN, object: None });
            }
            let findings = commands_that_may_run(&nodes, &run, &options);
            assert_eq!(findings.len(), errors, "{phase:?} {is_elsewhere} {boot_id} {is_allowed}");
        }
    }
}
