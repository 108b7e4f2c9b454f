//! A drain that is meant: check it, ask, and carry it out.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::try_join_all;

use super::error::Error;
use super::events::{Event, Observer};
use super::execute::{self, Outcome};
use super::options::{Mode, Options};
use super::preflight::{self, Gathered, Preflight};
use super::snapshot::Snapshot;
use super::snapshot::gather::{self, Targets};
use super::writes::cordon::{self, Intent};
use crate::cluster::{Client, Source};
use crate::k8s::{ObjectRef, Str};
use crate::report::{Exit, Report, Severity};

const CORDON_PATIENCE: Duration = Duration::from_secs(30);

/// Whoever decides whether the drain goes ahead.
#[expect(async_fn_in_trait, reason = "a drain runs on one thread")]
pub trait Prompt {
    type Error: From<Error>;

    /// Whether there is anyone to ask. If not, a drain with warnings goes ahead.
    fn can_ask(&self) -> bool;
    /// Shows the report of a check that is not the last word.
    async fn show(&self, report: &Report) -> Result<(), Self::Error>;
    async fn ask(&self, nodes: &[Str], question: Question) -> Result<Consent, Self::Error>;
    /// Called just before the executor starts. The future ends when the drain is to wind down.
    fn interrupted(&self) -> impl Future<Output = ()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    /// There are warnings.
    Drain,
    /// There are warnings that `--surge` would spare.
    DrainOrSurge,
    /// There are errors, and `--surge` passes every check.
    Surge,
    /// The machines must be off.
    OutOfService,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consent {
    AsPlanned,
    WithSurge,
    Withheld,
}

pub enum Ending {
    /// The check found an error.
    Refused(Report),
    Declined(Report),
    Executed {
        check: Report,
        outcome: Outcome,
        /// The value of `--surge`, which the user may have chosen at the prompt.
        surge: Option<bool>,
    },
}

/// The findings that the user has seen and said yes to.
type Accepted = BTreeSet<(&'static str, Option<ObjectRef>)>;

pub async fn drain<P: Prompt>(
    source: &Source,
    client: &Client,
    options: &Options,
    prompt: &P,
    observer: &mut impl Observer,
) -> Result<Ending, P::Error> {
    let mut options = options.clone();
    let is_best_effort = options.mode == Mode::BestEffort;
    if is_best_effort {
        options.targets = Targets::Named(cordon_first(source, client, &options, observer).await?);
    }
    let asks = prompt.can_ask() && !is_best_effort;
    let mut accepted: Option<Accepted> = None;
    // The cluster goes on while the user reads, so each answer is followed by a fresh check.
    loop {
        let (cluster, nodes) = match preflight::gather(source, &options).await? {
            Gathered::Snapshot(cluster, nodes) => (cluster, nodes),
            Gathered::Forbidden(report) => return Ok(Ending::Refused(*report)),
        };
        let mut preflight = Preflight::new(source, &cluster, &options, &nodes).await?;
        let (plan, mut check) = preflight.plan(&nodes).await?;
        if is_best_effort {
            check.downgrade_errors("Evicting what can go.");
        }
        let is_blocked = !is_best_effort && check.exit(&options.policy) != Exit::Ok;
        let offers_surge = asks
            && !options.out_of_service
            && options.surge.is_none()
            && plan.surge_would_help()
            && passes_with_surge(source, &cluster, &options, &nodes).await?;
        if is_blocked && !offers_surge {
            return Ok(Ending::Refused(check));
        }
        let warnings = warnings(&check);
        let is_news =
            accepted.as_ref().is_none_or(|accepted| is_blocked || !warnings.is_subset(accepted));
        if is_news {
            prompt.show(&check).await?;
        }
        if !(asks && is_news && (is_blocked || !warnings.is_empty())) {
            let outcome =
                execute::execute(client, &preflight.planner, &plan, prompt.interrupted(), observer)
                    .await;
            // Under --best-effort nothing that the checks found decides the exit status.
            check.findings.retain(|it| !is_best_effort || !options.policy.fails(it));
            return Ok(Ending::Executed { check, outcome, surge: options.surge });
        }
        let question = match (is_blocked, offers_surge) {
            (true, _) => Question::Surge,
            _ if options.out_of_service => Question::OutOfService,
            (false, true) => Question::DrainOrSurge,
            (false, false) => Question::Drain,
        };
        let consent = prompt.ask(&nodes, question).await?;
        drop((plan, preflight));
        match consent {
            Consent::AsPlanned => {}
            Consent::WithSurge => options.surge = Some(true),
            Consent::Withheld => return Ok(Ending::Declined(check)),
        }
        accepted.get_or_insert_default().extend(warnings);
        options.targets = Targets::Named(nodes);
    }
}

fn warnings(report: &Report) -> Accepted {
    let warnings = report.findings.iter().filter(|finding| finding.severity <= Severity::Warning);
    warnings.map(|finding| (finding.id.name, finding.object.clone())).collect()
}

async fn cordon_first(
    source: &Source,
    client: &Client,
    options: &Options,
    observer: &mut impl Observer,
) -> Result<Vec<Str>, Error> {
    let nodes = gather::targets(source, &options.targets).await?;
    let intent =
        Intent { run: execute::new_run(), reason: options.reason.clone(), ..Intent::default() };
    let observer = std::cell::RefCell::new(observer);
    try_join_all(nodes.iter().map(async |node| {
        let was_cordoned = Cell::new(false);
        let note = |state: &cordon::State| was_cordoned.set(state.cordoned);
        cordon::place(client, node, &intent, CORDON_PATIENCE, note).await?;
        let event = if was_cordoned.get() { Event::AlreadyCordoned } else { Event::Cordoned };
        observer.borrow_mut().event(&event(node.clone()));
        Ok::<_, Error>(())
    }))
    .await?;
    Ok(nodes)
}

async fn passes_with_surge(
    source: &Source,
    cluster: &Snapshot,
    options: &Options,
    nodes: &[Str],
) -> Result<bool, Error> {
    let options = Options { surge: Some(true), ..options.clone() };
    let (_, report) = Preflight::new(source, cluster, &options, nodes).await?.plan(nodes).await?;
    Ok(report.exit(&options.policy) == Exit::Ok)
}
