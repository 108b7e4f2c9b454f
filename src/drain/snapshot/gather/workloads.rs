//! Reads the controllers of the pods that leave, and of those that share a namespace with them.
//!
//! A detached pod has been taken from its ReplicaSet, which then starts another.

use std::cell::RefCell;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::reader::Reader;
use crate::cluster::{self, Gap, Known, Source};
use crate::concurrent::try_join_all;
use crate::drain::snapshot::record::HASH;
use crate::drain::snapshot::{Controller, Interner, Listing, Pod, Pods, Workload, Workloads};
use crate::k8s::{DecodeError, ListOptions, Operator, Requirement, Selector, Str, decode};

/// The most templates that are kept whole. Only so many workloads get a dry run.
pub(crate) const MOST_TEMPLATES: usize = 500;

/// Up to this many objects that a list left out are read one by one.
const FEW_OBJECTS: usize = 8;

/// The most `pod-template-hash` values in one selector. More would make a URL that some proxies
/// refuse.
const MOST_HASHES: usize = 300;

/// Objects of one kind, each as its namespace and name.
type Names<'a> = BTreeSet<(&'a Str, &'a Str)>;

struct WorkloadReader<'a> {
    source: &'a Source,
    interner: &'a RefCell<Interner>,
    on_targets: &'a [&'a Pod],
    /// Every pod in the namespaces of `on_targets`. A PDB may count any of these with a target pod.
    in_namespaces: Vec<&'a Pod>,
    templates: RefCell<FxHashMap<(Controller, Str, Str), Value>>,
}

/// Reads the controllers that bear on `on_targets`, the pods on the nodes to drain.
pub(crate) async fn read(
    source: &Source,
    pods: &Pods,
    on_targets: &[&Pod],
    interner: &RefCell<Interner>,
) -> Result<Workloads, cluster::Error> {
    let namespaces = Reader::of(source, on_targets.iter().copied()).namespaces;
    let in_namespaces =
        namespaces.into_iter().flat_map(|namespace| pods.within(namespace)).collect();
    let templates = RefCell::default();
    let reader = WorkloadReader { source, interner, on_targets, in_namespaces, templates };
    let listings =
        try_join_all(Controller::ALL.map(|controller| reader.listing(controller))).await?;
    Ok(Workloads {
        built_in: Controller::ALL.into_iter().zip(listings).collect(),
        templates: reader.templates.take(),
        ..Workloads::default()
    })
}

/// The controllers of this kind that own these pods.
fn owners<'a>(pods: &[&'a Pod], controller: Controller) -> Names<'a> {
    let mut names = Names::new();
    for pod in pods {
        if let Some(owner) = pod.controller.as_deref()
            && Controller::of(owner) == Some(controller)
        {
            names.insert((&pod.namespace, &owner.name));
        }
    }
    names
}

impl WorkloadReader<'_> {
    /// Lists one kind of controller, and gets by name each needed one that the list left out.
    async fn listing(&self, controller: Controller) -> Result<Listing<Workload>, cluster::Error> {
        let needed = self.needed(controller);
        let mut reader = Reader { source: self.source, namespaces: BTreeSet::new() };
        reader.namespaces.extend(needed.iter().map(|(namespace, _)| *namespace));
        if controller == Controller::Deployment {
            // A detached pod has no ReplicaSet, and still belongs to a Deployment.
            let detached = self.on_targets.iter().filter(|pod| pod.detached().is_some());
            reader.namespaces.extend(detached.map(|pod| &pod.namespace));
        }
        let of_targets = owners(self.on_targets, controller);
        let list = async |labels: Option<Selector>| {
            let query = ListOptions { labels: labels.unwrap_or_default(), ..ListOptions::all() };
            let keyed = |json: &[u8]| {
                let workload = self.narrow(controller, &of_targets, json)?;
                Ok((workload.namespace.clone(), workload.name.clone(), workload))
            };
            reader.read(controller.kind().clone(), query, keyed).await
        };

        let in_use = if controller == Controller::ReplicaSet { self.hashes_in_use() } else { None };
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
        let requests = unread
            .iter()
            .map(|(namespace, name)| self.get(controller, &of_targets, namespace, name));
        let answers = try_join_all(requests).await?;
        if !is_filtered {
            // The refused list left a gap in these namespaces, which the answers replace.
            for (namespace, _) in &unread {
                listing.forget(namespace);
            }
        } else if answers.iter().any(Result::is_err) {
            return list(None).await;
        }
        for ((namespace, name), answer) in unread.into_iter().zip(answers) {
            match answer {
                Ok(Some(workload)) => listing.insert(namespace.clone(), name.clone(), workload),
                Ok(None) => listing.cover(Some(namespace.clone()), Ok(())),
                Err(gap) => listing.cover(Some(namespace.clone()), Err(gap)),
            }
        }
        Ok(listing)
    }

    /// The controllers of this kind that the rules need. For Deployments these are ReplicaSets, of
    /// which only the namespaces matter.
    fn needed(&self, controller: Controller) -> Names<'_> {
        match controller {
            // DaemonSets and Jobs have no scale, so no PDB needs those of other pods.
            Controller::DaemonSet | Controller::Job => owners(self.on_targets, controller),
            Controller::Deployment => owners(&self.in_namespaces, Controller::ReplicaSet),
            _ => owners(&self.in_namespaces, controller),
        }
    }

    async fn get(
        &self,
        controller: Controller,
        of_targets: &Names<'_>,
        namespace: &str,
        name: &str,
    ) -> Result<Known<Option<Workload>>, cluster::Error> {
        let mut found = None;
        let mut keep = |json: &[u8]| {
            found = Some(self.narrow(controller, of_targets, json)?);
            Ok(())
        };
        let known = self.source.get_json(controller.kind(), namespace, name, &mut keep).await?;
        Ok(known.map(|()| found))
    }

    /// A selector of the ReplicaSets that have pods, if one is worth sending to a server. A
    /// Deployment keeps ten old ReplicaSets, which have none.
    fn hashes_in_use(&self) -> Option<Selector> {
        self.source.server.as_ref()?;
        let hashes = self.in_namespaces.iter().filter_map(|pod| pod.labels.get(HASH));
        let is_plain =
            |hash: &&str| hash.chars().all(|character| character.is_ascii_alphanumeric());
        let hashes: BTreeSet<Str> = hashes.filter(is_plain).map(Str::from).collect();
        if hashes.is_empty() || hashes.len() > MOST_HASHES {
            return None;
        }
        let values = hashes.into_iter().collect();
        Some(Selector(vec![Requirement { key: HASH.into(), operator: Operator::In, values }]))
    }

    /// Decodes a controller, and keeps its whole template for a dry run if it is among
    /// `of_targets`.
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
