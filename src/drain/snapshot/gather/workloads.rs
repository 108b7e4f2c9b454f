//! Reads the controllers of the pods that leave, and of those that share a namespace with them.

use std::cell::RefCell;
use std::collections::BTreeSet;

use futures::future::try_join_all;
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::reader::Reader;
use crate::cluster::{self, Gap, Source};
use crate::drain::snapshot::record::HASH;
use crate::drain::snapshot::{Controller, Interner, Listing, Pod, Pods, Workload, Workloads};
use crate::k8s::{DecodeError, ListOptions, Operator, Requirement, Selector, Str, decode};

/// The most templates that are kept whole. Only so many workloads get a dry run.
pub const MOST_TEMPLATES: usize = 500;

/// Up to this many objects that a list left out are read one by one.
const FEW_OBJECTS: usize = 8;

/// More would make a URL that some proxies refuse.
const MOST_HASHES: usize = 300;

/// Namespaces and names.
type Names<'a> = BTreeSet<(&'a Str, &'a Str)>;

struct WorkloadReader<'a> {
    source: &'a Source,
    interner: &'a RefCell<Interner>,
    on_targets: &'a [&'a Pod],
    /// The pods of their namespaces, any of which a PodDisruptionBudget may count with them.
    in_namespaces: Vec<&'a Pod>,
    templates: RefCell<FxHashMap<(Controller, Str, Str), Value>>,
}

pub async fn read(
    source: &Source,
    pods: &Pods,
    on_targets: &[&Pod],
    interner: &RefCell<Interner>,
) -> Result<Workloads, cluster::Error> {
    let namespaces = Reader::of(source, on_targets.iter().copied()).namespaces;
    let in_namespaces = namespaces.into_iter().flat_map(|it| pods.within(it)).collect();
    let templates = RefCell::default();
    let reader = WorkloadReader { source, interner, on_targets, in_namespaces, templates };
    let listings = try_join_all(Controller::ALL.map(|it| reader.listing(it))).await?;
    Ok(Workloads {
        built_in: Controller::ALL.into_iter().zip(listings).collect(),
        templates: reader.templates.take(),
        ..Workloads::default()
    })
}

/// The controllers of this kind that own these pods.
fn owners<'a>(pods: &[&'a Pod], controller: Controller) -> Names<'a> {
    let all = pods.iter().filter_map(|pod| Some((&pod.namespace, pod.controller.as_deref()?)));
    let of_kind = all.filter(|(_, owner)| Controller::of(owner) == Some(controller));
    let mut names = Names::new();
    names.extend(of_kind.map(|(namespace, owner)| (namespace, &owner.name)));
    names
}

impl WorkloadReader<'_> {
    async fn listing(&self, controller: Controller) -> Result<Listing<Workload>, cluster::Error> {
        let kind = controller.kind();
        let needed = match controller {
            // They have no scale, so no PodDisruptionBudget needs them.
            Controller::DaemonSet | Controller::Job => owners(self.on_targets, controller),
            Controller::Deployment => owners(&self.in_namespaces, Controller::ReplicaSet),
            _ => owners(&self.in_namespaces, controller),
        };
        let detached = (self.on_targets.iter())
            .filter(|pod| controller == Controller::Deployment && pod.detached().is_some());
        let mut reader = Reader::of(self.source, detached.copied());
        reader.namespaces.extend(needed.iter().map(|(namespace, _)| *namespace));
        let of_targets = owners(self.on_targets, controller);
        let narrow = |json: &[u8]| self.narrow(controller, &of_targets, json);
        let list = async |labels: Option<Selector>| {
            let query = ListOptions { labels: labels.unwrap_or_default(), ..ListOptions::all() };
            let keyed =
                |json: &[u8]| narrow(json).map(|it| (it.namespace.clone(), it.name.clone(), it));
            reader.read(kind.clone(), query, keyed).await
        };

        let in_use = (controller == Controller::ReplicaSet).then(|| self.hashes_in_use()).flatten();
        let is_filtered = in_use.is_some();
        let mut listing = list(in_use).await?;
        let mut unread = needed;
        unread.retain(|(namespace, name)| match listing.get(namespace, name) {
            Ok(found) => is_filtered && found.is_none(),
            // kubectl's minimal rights allow `get` on DaemonSets, but not `list`.
            Err(gap) => controller == Controller::DaemonSet && matches!(gap, Gap::Forbidden { .. }),
        });
        if is_filtered && unread.len() > FEW_OBJECTS {
            return list(None).await;
        }
        let get = async |(namespace, name): &(&Str, &Str)| {
            let mut found = None;
            let mut take = |json: &[u8]| narrow(json).map(|it| found = Some(it));
            let known = self.source.get_json(kind, namespace, name, &mut take).await?;
            Ok::<_, cluster::Error>((known, found))
        };
        let answers = try_join_all(unread.iter().map(get)).await?;
        if !is_filtered {
            unread.iter().for_each(|(namespace, _)| listing.forget(namespace));
        } else if answers.iter().any(|(known, _)| known.is_err()) {
            return list(None).await;
        }
        for ((namespace, name), (known, found)) in unread.into_iter().zip(answers) {
            listing.cover(Some(namespace.clone()), known);
            found.into_iter().for_each(|it| listing.insert(namespace.clone(), name.clone(), it));
        }
        Ok(listing)
    }

    /// Selects the ReplicaSets that have pods. A Deployment keeps ten old ones, which have none.
    fn hashes_in_use(&self) -> Option<Selector> {
        self.source.server.as_ref()?;
        let hashes = self.in_namespaces.iter().filter_map(|pod| pod.labels.get(HASH));
        let is_plain = |hash: &&str| hash.chars().all(|it| it.is_ascii_alphanumeric());
        let values = Vec::from_iter(BTreeSet::from_iter(hashes.filter(is_plain).map(Str::from)));
        let requirement = Requirement { key: HASH.into(), operator: Operator::In, values };
        (1..=MOST_HASHES).contains(&requirement.values.len()).then(|| Selector(vec![requirement]))
    }

    fn narrow(
        &self,
        controller: Controller,
        of_targets: &Names<'_>,
        json: &[u8],
    ) -> Result<Workload, DecodeError> {
        let workload = Workload::new(controller, decode(json)?, &mut self.interner.borrow_mut());
        let mut templates = self.templates.borrow_mut();
        if self.source.server.is_some()
            && controller != Controller::DaemonSet
            && templates.len() < MOST_TEMPLATES
            && of_targets.contains(&(&workload.namespace, &workload.name))
            && let Some(template) = decode::<Value>(json)?.pointer_mut("/spec/template")
        {
            let key = (controller, workload.namespace.clone(), workload.name.clone());
            templates.insert(key, template.take());
        }
        Ok(workload)
    }
}
