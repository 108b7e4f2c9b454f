//! The values that arguments complete to. An argument names its own with `add = values::nodes()`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches};
use clap_complete::engine::ValueCompleter;
use clap_complete::{ArgValueCompleter, CompletionCandidate, PathCompleter};
use futures::future::LocalBoxFuture;

use crate::authz::BUILTIN_PROFILES;
use crate::cli::connection::ConnectionFlags;
use crate::cli::{Cli, catalog};
use crate::cluster::connect::kubeconfig::{Entries, Kubeconfig};
use crate::cluster::connect::{Options, Terminal, kubeconfig};
use crate::cluster::{Client, Source};
use crate::concurrent::join_all;
use crate::k8s::{Kind, ListOptions, Meta, PartialObjectMeta, WorkloadKind};
use crate::scc::OpenShiftVersion;
use crate::{capi, scc};

/// With the program's start, a dead cluster holds the prompt for less than two seconds.
const CLUSTER_TIMEOUT: Duration = Duration::from_millis(1500);

/// Offers those of `all(word)` that start with the word.
fn completer(
    all: impl Fn(&str) -> Vec<CompletionCandidate> + Send + Sync + 'static,
) -> ArgValueCompleter {
    ArgValueCompleter::new(move |word: &OsStr| {
        let word = word.to_string_lossy();
        let mut candidates = all(&word);
        candidates.retain(|candidate| candidate.get_value().to_string_lossy().starts_with(&*word));
        candidates
    })
}

fn plain(values: impl IntoIterator<Item = impl ToString>) -> Vec<CompletionCandidate> {
    values.into_iter().map(|value| CompletionCandidate::new(value.to_string())).collect()
}

/// The connection flags that are already on the line.
fn typed_options() -> Options {
    let mut words = super::words();
    words.pop();
    // A flag that still lacks its value would end the parse early.
    words.pop_if(|last| {
        last.to_str().is_some_and(|last| {
            last.starts_with('-')
                && (last.len() == 2 || (last.starts_with("--") && !last.contains('=')))
        })
    });
    let matches = Cli::command().ignore_errors(true).try_get_matches_from(words).ok();
    let options = matches.and_then(|matches| {
        let namespace = matches.get_one::<String>("namespace").cloned();
        Some(ConnectionFlags::from_arg_matches(&matches).ok()?.options(namespace))
    });
    options.unwrap_or_default()
}

/// A function that reads values from the cluster. It gives `None` after any failure.
type Question =
    Box<dyn FnOnce(Source, Options) -> LocalBoxFuture<'static, Option<Vec<String>>> + Send>;

fn from_cluster(
    ask: impl AsyncFnOnce(&Source, &Options) -> Option<Vec<String>> + Send + 'static,
) -> Vec<CompletionCandidate> {
    ask_in_time(Box::new(|source, options| Box::pin(async move { ask(&source, &options).await })))
}

/// Asks the cluster on a thread of its own, which is abandoned if it takes too long.
fn ask_in_time(ask: Question) -> Vec<CompletionCandidate> {
    let (answer, answered) = mpsc::channel();
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?;
        let values = runtime.block_on(async {
            let options = typed_options();
            let server =
                Client::connect(&options, Terminal::Silent, Arc::new(|_| ())).await.ok()?;
            ask(Source { files: None, server: Some(server) }, options).await
        });
        answer.send(values?).ok()
    });
    plain(answered.recv_timeout(CLUSTER_TIMEOUT).unwrap_or_default())
}

async fn list(
    source: &Source,
    kind: &Kind,
    query: ListOptions,
) -> Option<impl Iterator<Item = Meta> + use<>> {
    let objects = source.list::<PartialObjectMeta>(kind, &query.metadata()).await.ok()?.ok()?;
    Some(objects.into_iter().map(|object| object.metadata))
}

fn names_of(kind: Kind) -> ArgValueCompleter {
    completer(move |_| {
        let kind = kind.clone();
        from_cluster(async move |source, _| {
            Some(
                list(source, &kind, ListOptions::all())
                    .await?
                    .map(|object| object.name.into())
                    .collect(),
            )
        })
    })
}

pub fn nodes() -> ArgValueCompleter {
    names_of(Kind::NODE)
}

fn each_node_label(
    show: impl Fn(&str, &str) -> String + Send + 'static,
) -> Vec<CompletionCandidate> {
    from_cluster(async move |source, _| {
        let mut all = BTreeSet::new();
        for node in list(source, &Kind::NODE, ListOptions::all()).await? {
            all.extend(node.labels.iter().map(|(key, value)| show(key, value)));
        }
        Some(all.into_iter().collect())
    })
}

/// The last `KEY=VALUE` of a selector.
pub fn node_selectors() -> ArgValueCompleter {
    completer(|word| {
        let earlier = word[..word.rfind(',').map_or(0, |comma| comma + 1)].to_owned();
        each_node_label(move |key, value| format!("{earlier}{key}={value}"))
    })
}

/// The keys of node labels, and after `=`, their values.
pub fn node_labels() -> ArgValueCompleter {
    completer(|word| {
        if word.contains('=') {
            each_node_label(|key, value| format!("{key}={value}"))
        } else {
            each_node_label(|key, _| key.into())
        }
    })
}

pub fn node_label_keys() -> ArgValueCompleter {
    completer(|_| each_node_label(|key, _| key.into()))
}

pub fn namespaces() -> ArgValueCompleter {
    names_of(Kind::NAMESPACE)
}

/// ServiceAccounts, as `NS:NAME`.
pub fn service_accounts() -> ArgValueCompleter {
    completer(|word| {
        let query = word
            .split_once(':')
            .map_or(ListOptions::all(), |(namespace, _)| ListOptions::namespace(namespace));
        from_cluster(async move |source, _| {
            let accounts = list(source, &Kind::SERVICE_ACCOUNT, query).await?;
            Some(
                accounts.map(|account| format!("{}:{}", account.namespace, account.name)).collect(),
            )
        })
    })
}

/// The workloads of the namespace, as `TYPE/NAME`.
pub fn workloads() -> ArgValueCompleter {
    completer(|word| {
        let typed_kind = word.split_once('/').map(|(kind, _)| kind.to_owned());
        from_cluster(async move |source, _| {
            let kinds = WorkloadKind::ALL.iter();
            let lists = kinds.map(|kind| workloads_of_kind(source, kind, typed_kind.as_deref()));
            Some(join_all(lists).await.into_iter().flatten().flatten().collect())
        })
    })
}

/// `typed_kind` is what the user has typed before `/`. Until a kind is typed, objects that a
/// controller made are left out, since the controller is offered.
async fn workloads_of_kind(
    source: &Source,
    workload: &WorkloadKind,
    typed_kind: Option<&str>,
) -> Option<Vec<String>> {
    let singular = workload.kind.name.to_lowercase();
    let spelling = typed_kind.unwrap_or(&singular);
    if ![&*singular, &workload.kind.plural, workload.short_name].contains(&spelling) {
        return None;
    }
    let namespace = source.server.as_ref()?.default_namespace();
    let mut names = Vec::new();
    for object in list(source, &workload.kind, ListOptions::namespace(namespace)).await? {
        if typed_kind.is_some() || object.controller().is_none() {
            names.push(format!("{spelling}/{}", object.name));
        }
    }
    Some(names)
}

/// The Cluster API autoscalers in the namespace of `-n`, or else in all.
pub fn autoscalers() -> ArgValueCompleter {
    completer(|_| {
        from_cluster(async |source, options| {
            capi::names(source, options.namespace.as_deref()).await.ok()
        })
    })
}

pub fn releases() -> ArgValueCompleter {
    completer(|_| plain(OpenShiftVersion::all()))
}

/// OpenShift's stock SCCs.
pub fn sccs() -> ArgValueCompleter {
    completer(|_| {
        plain(scc::default_sccs(OpenShiftVersion::NEWEST).into_iter().map(|scc| scc.name))
    })
}

/// The built-in profiles, or files once the word matches no profile.
pub fn profiles() -> ArgValueCompleter {
    completer(|word| {
        let built_in = plain(
            BUILTIN_PROFILES.iter().map(|(name, _)| name).filter(|name| name.starts_with(word)),
        );
        if built_in.is_empty() { PathCompleter::any().complete(word.as_ref()) } else { built_in }
    })
}

fn in_kubeconfig(entries: fn(Kubeconfig) -> Entries) -> ArgValueCompleter {
    completer(move |_| {
        plain(kubeconfig::load(&typed_options()).map(entries).unwrap_or_default().names())
    })
}

pub fn contexts() -> ArgValueCompleter {
    in_kubeconfig(|all| all.contexts)
}

pub(super) fn clusters() -> ArgValueCompleter {
    in_kubeconfig(|all| all.clusters)
}

pub(super) fn users() -> ArgValueCompleter {
    in_kubeconfig(|all| all.users)
}

pub fn finding_ids() -> ArgValueCompleter {
    completer(|_| {
        let described = |id: &crate::report::FindingId| {
            CompletionCandidate::new(id.name).help(Some(id.summary().into()))
        };
        catalog::ids().map(described).collect()
    })
}
