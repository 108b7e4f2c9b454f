//! A real drain, from start to end: check it, ask the user where needed, and carry it out.
//!
//! A surge starts a pod's replacement before the pod is evicted. The check is the simulation that
//! runs before the drain.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

use super::error::Error;
use super::events::{Event, Observer};
use super::execute::{self, Outcome};
use super::options::{Mode, Options};
use super::preflight::{self, Gathered, Preflight};
use super::snapshot::Snapshot;
use super::snapshot::gather::{self, Targets};
use super::writes::cordon::{self, Intent};
use crate::cluster::{Client, Source};
use crate::concurrent::join_all;
use crate::k8s::{ObjectRef, Str};
use crate::report::{Exit, Report, Severity};

/// The limit on each cordon of a best-effort drain, with its retries.
const CORDON_TIMEOUT: Duration = Duration::from_secs(30);

/// Whoever decides whether the drain goes ahead.
#[expect(async_fn_in_trait, reason = "a drain runs on one thread")]
pub trait Prompt {
    type Error: From<Error>;

    /// Whether there is anyone to ask. If not, a drain with warnings goes ahead.
    fn can_ask(&self) -> bool;
    /// Shows the report of a check that a question or the drain itself will follow.
    async fn show(&self, report: &Report) -> Result<(), Self::Error>;
    async fn ask(&self, nodes: &[Str], question: Question) -> Result<Consent, Self::Error>;
    /// Called just before the executor starts. The future ends when the drain is to wind down.
    fn interrupted(&self) -> impl Future<Output = ()>;
}

/// What the user is asked before a drain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    /// Whether to drain in spite of the warnings.
    Drain,
    /// Whether to drain in spite of the warnings, or with `--surge`, which would spare some of them.
    DrainOrSurge,
    /// Whether to drain with `--surge`, which passes the checks that fail without it.
    Surge,
    /// Whether the machines are really off.
    OutOfService,
}

/// The user's answer to a [`Question`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consent {
    AsPlanned,
    WithSurge,
    Withheld,
}

/// How far a drain came.
pub enum Ending {
    /// The check found an error.
    Refused(Report),
    /// The user said no.
    Declined(Report),
    Executed {
        check: Report,
        outcome: Outcome,
        /// The value of `--surge`, which the user may have chosen at the prompt.
        surge: Option<bool>,
    },
}

/// The warnings and errors of a report, each by its id and its object.
type Warnings = BTreeSet<(&'static str, Option<ObjectRef>)>;

/// Checks the drain, asks `prompt` if the check has warnings, and then drains the nodes.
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
        let nodes = cordon_before_check(source, client, &options, observer).await?;
        options.targets = Targets::Named(nodes);
    }
    let can_ask = prompt.can_ask() && !is_best_effort;
    // This is `None` until the user has answered a question.
    let mut accepted: Option<Warnings> = None;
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
        let offers_surge = can_ask
            && !options.out_of_service
            && options.surge.is_none()
            && plan.surge_would_help()
            && passes_with_surge(source, &cluster, &options, &nodes).await?;
        if is_blocked && !offers_surge {
            return Ok(Ending::Refused(check));
        }

        let warnings = warnings(&check);
        let is_accepted =
            !is_blocked && accepted.as_ref().is_some_and(|accepted| warnings.is_subset(accepted));
        if !is_accepted {
            prompt.show(&check).await?;
        }
        let must_ask = can_ask && !is_accepted && (is_blocked || !warnings.is_empty());
        if !must_ask {
            let interrupt = prompt.interrupted();
            let outcome =
                execute::execute(client, &preflight.planner, &plan, interrupt, observer).await;
            // Under --best-effort nothing that the checks found decides the exit status.
            if is_best_effort {
                check.findings.retain(|finding| !options.policy.fails(finding));
            }
            return Ok(Ending::Executed { check, outcome, surge: options.surge });
        }

        let consent = prompt.ask(&nodes, question(is_blocked, offers_surge, &options)).await?;
        // Both borrow the options, which the answer may change.
        drop(plan);
        drop(preflight);
        match consent {
            Consent::AsPlanned => {}
            Consent::WithSurge => options.surge = Some(true),
            Consent::Withheld => return Ok(Ending::Declined(check)),
        }
        accepted.get_or_insert_default().extend(warnings);
        options.targets = Targets::Named(nodes);
    }
}

fn question(is_blocked: bool, offers_surge: bool, options: &Options) -> Question {
    if is_blocked {
        Question::Surge
    } else if options.out_of_service {
        Question::OutOfService
    } else if offers_surge {
        Question::DrainOrSurge
    } else {
        Question::Drain
    }
}

fn warnings(report: &Report) -> Warnings {
    report
        .findings
        .iter()
        .filter(|finding| finding.severity <= Severity::Warning)
        .map(|finding| (finding.id.name, finding.object.clone()))
        .collect()
}

/// Cordons the nodes of a best-effort drain, which no check can stop. Returns their names.
async fn cordon_before_check(
    source: &Source,
    client: &Client,
    options: &Options,
    observer: &mut impl Observer,
) -> Result<Vec<Str>, Error> {
    let nodes = gather::targets(source, &options.targets).await?;
    let intent =
        Intent { run: execute::new_run(), reason: options.reason.clone(), ..Intent::default() };
    let observer = RefCell::new(observer);
    let cordon_one = async |node: &Str| {
        let was_cordoned = Cell::new(false);
        let on_found = |state: &cordon::State| was_cordoned.set(state.cordoned);
        cordon::place(client, node, &intent, CORDON_TIMEOUT, on_found).await?;
        let event = if was_cordoned.get() {
            Event::AlreadyCordoned(node.clone())
        } else {
            Event::Cordoned(node.clone())
        };
        observer.borrow_mut().event(&event);
        Ok::<_, Error>(())
    };
    // A failure cuts no other cordon short, so the user is told of each that was made.
    for result in join_all(nodes.iter().map(cordon_one)).await {
        result?;
    }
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
