//! Decodes an object that makes pods into one workload for each of its pod templates.

use std::rc::Rc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::custom_resource::{PodSources, find_pod_sources, may_make_pods};
use super::hook::Hook;
use crate::authz::Subject;
use crate::k8s::{
    self, DecodeError, FieldPath, Kind, Meta, ObjectRef, PartialObjectMeta, PodTemplate, Str,
    WorkloadKind, decode,
};
use crate::psa::{Field, Pod, PodMeta, PodRoot, PodSpec};

/// One pod template, with the object that holds it. A custom resource may hold several.
#[derive(Clone, Debug)]
pub(crate) struct Workload {
    pub kind: Kind,
    /// The object's metadata. Where it has no name, `name` is its `generateName`.
    pub metadata: Meta,
    pub root: PodRoot,
    pub pod: Pod,
    pub source: WorkloadSource,
    /// Whether admission will never see a pod of it: it has finished, or is a static pod's mirror.
    pub makes_no_pods: bool,
    /// Whether it is a Job with no pod running, which keeps its template when its CronJob changes.
    pub is_waiting_job: bool,
    /// Whether another object in the files has the same `generateName`, so that no fix can name it.
    pub shares_generate_name: bool,
    /// An allocation that the templates of one object share, and whose address identifies it.
    object_identity: Rc<()>,
}

/// Where a workload was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WorkloadSource {
    Server,
    File,
    /// A file, where nothing says which namespace the workload will be installed in.
    FileWithoutNamespace,
}

/// The namespace and name of a service account.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Account {
    pub namespace: Str,
    pub name: Str,
}

/// A field of a custom resource that may make pods, and that could not be judged.
#[derive(Debug)]
pub(crate) struct Unjudged {
    pub kind: Kind,
    pub object: ObjectRef,
    pub path: FieldPath,
    /// Why a template does not decode as a pod. `None` for a setting outside any template.
    pub cause: Option<DecodeError>,
}

/// What is read of a StatefulSet, a Job or a Pod besides its template.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimsAndStatus {
    spec: Claims,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Claims {
    volume_claim_templates: Vec<PartialObjectMeta>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: Str,
    active: u32,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: Str,
    status: Str,
}

impl Status {
    /// Whether a Job or a Pod has ended, in success or in failure.
    fn has_finished(&self, kind: &Kind) -> bool {
        let ends_job = |condition: &Condition| {
            matches!(condition.r#type.as_str(), "Complete" | "Failed") && condition.status == "True"
        };
        (*kind == Kind::JOB && self.conditions.iter().any(ends_job))
            || matches!(self.phase.as_str(), "Succeeded" | "Failed")
    }
}

impl Account {
    pub(crate) fn subject(&self) -> Subject {
        Subject::service_account(&self.namespace, &self.name)
    }

    /// The account of the same name in another namespace.
    pub(crate) fn in_namespace(&self, namespace: &Str) -> Self {
        Self { namespace: namespace.clone(), name: self.name.clone() }
    }
}

impl Workload {
    /// Decodes a Pod, or an object of a built-in workload kind.
    pub(crate) fn from_built_in(
        built_in: &WorkloadKind,
        json: &[u8],
        source: WorkloadSource,
    ) -> Result<Self, DecodeError> {
        let kind = &built_in.kind;
        let (metadata, template) = if *kind == Kind::POD {
            let pod: PodTemplate<PodSpec> = decode(json)?;
            (pod.metadata.clone(), pod)
        } else {
            let workload: k8s::Workload<PodSpec> = decode(json)?;
            (workload.metadata, workload.spec.into_template())
        };
        let ClaimsAndStatus { spec, status } =
            if [Kind::STATEFUL_SET, Kind::JOB, Kind::POD].contains(kind) {
                decode(json)?
            } else {
                ClaimsAndStatus::default()
            };
        let root = PodRoot::Template(built_in.template_path());
        if template.spec.containers.is_empty() {
            let field = root.spec_path().key("containers").to_string();
            return Err(DecodeError { field, problem: "is missing or empty".into() });
        }
        let claims = spec.volume_claim_templates.into_iter().map(|claim| claim.metadata.name);
        let pod = Pod {
            metadata: PodMeta { annotations: template.metadata.annotations },
            spec: template.spec,
            claims: claims.collect(),
            account_withholds_token: false,
        };
        let is_mirror_pod = metadata.annotations.contains("kubernetes.io/config.mirror");
        Ok(Self {
            kind: kind.clone(),
            metadata: fall_back_to_generate_name(metadata, json)?,
            root,
            pod,
            source,
            makes_no_pods: is_mirror_pod || status.has_finished(kind),
            is_waiting_job: *kind == Kind::JOB && status.active == 0,
            shares_generate_name: false,
            object_identity: Rc::default(),
        })
    }

    /// Decodes the pod templates in an object of any other kind. A template that does not decode as
    /// a pod is added to `unjudged` and is no error, since the resource may give its fields another
    /// meaning.
    pub(crate) fn from_custom_resource(
        kind: &Kind,
        json: &[u8],
        source: WorkloadSource,
        unjudged: &mut Vec<Unjudged>,
    ) -> Result<Vec<Self>, DecodeError> {
        if !may_make_pods(&kind.group, json) {
            return Ok(Vec::new());
        }
        let object: Value = decode(json)?;
        let metadata = decode(object["metadata"].to_string().as_bytes()).unwrap_or_default();
        let metadata = fall_back_to_generate_name(metadata, json)?;
        let mut leave_unjudged = |path, cause| {
            let object = ObjectRef::of(kind, &metadata.namespace, &metadata.name);
            unjudged.push(Unjudged { kind: kind.clone(), object, path, cause });
        };

        let PodSources { templates, stray_setting } = find_pod_sources(&object);
        let object_identity = Rc::new(());
        let mut workloads = Vec::new();
        for root in templates {
            match decode_pod_at(&root, &object) {
                Ok(pod) => workloads.push(Self {
                    kind: kind.clone(),
                    metadata: metadata.clone(),
                    root,
                    pod,
                    source,
                    makes_no_pods: false,
                    is_waiting_job: false,
                    shares_generate_name: false,
                    object_identity: object_identity.clone(),
                }),
                Err(cause) => leave_unjudged(root.spec_path(), Some(cause)),
            }
        }
        if let Some(path) = stray_setting {
            leave_unjudged(path, None);
        }
        Ok(workloads)
    }

    pub(crate) fn object_ref(&self) -> ObjectRef {
        ObjectRef::of(&self.kind, &self.metadata.namespace, &self.metadata.name)
    }

    pub(crate) fn account(&self) -> Account {
        let name = self.pod.service_account().into();
        Account { namespace: self.metadata.namespace.clone(), name }
    }

    /// The path of one of the pod's fields in the workload's object.
    pub(crate) fn path(&self, field: &Field) -> FieldPath {
        field.path(&self.root, &self.pod)
    }

    /// Whether nothing says which namespace the workload will be installed in.
    pub(crate) fn lacks_namespace(&self) -> bool {
        self.source == WorkloadSource::FileWithoutNamespace
    }

    /// Whether the object is on a server, or in a dump of one, and not a manifest yet to be applied.
    pub(crate) fn exists(&self) -> bool {
        !self.metadata.uid.is_empty()
    }

    pub(crate) fn is_existing_pod(&self) -> bool {
        self.kind == Kind::POD && self.exists()
    }

    /// How Helm will run the workload, if it is a hook that is yet to be created.
    fn hook(&self) -> Option<Hook<'_>> {
        if self.source == WorkloadSource::Server || self.exists() {
            return None;
        }
        Hook::from_metadata(&self.metadata)
    }

    /// The hook, if Helm waits for this workload's pods before it goes on.
    pub(crate) fn blocking_hook(&self) -> Option<Hook<'_>> {
        let hook = self.hook()?;
        let is_awaited = [Kind::JOB, Kind::POD].contains(&self.kind);
        if is_awaited { Some(hook) } else { None }
    }

    /// The hook, if it runs while the release's ordinary objects may not exist.
    pub(crate) fn hook_without_release(&self) -> Option<Hook<'_>> {
        self.hook().filter(|hook| hook.runs_without_release())
    }

    /// Whether an operator owns the workload, and would undo an edit.
    pub(crate) fn is_owned_by_operator(&self) -> bool {
        self.metadata.controller().is_some_and(|owner| !WorkloadKind::is_owner(owner))
    }

    pub(crate) fn is_custom_resource(&self) -> bool {
        WorkloadKind::of(&self.kind).is_none()
    }

    /// Whether edits of the workload can be printed as an object to apply. The API refuses a change
    /// to a Pod or to a Job's template.
    pub(crate) fn is_editable(&self) -> bool {
        let is_immutable =
            self.source == WorkloadSource::Server && [Kind::JOB, Kind::POD].contains(&self.kind);
        !is_immutable && !self.shares_generate_name
    }

    /// Whether a fix can add the annotation that pins the pods to an SCC, and have it stay.
    pub(crate) fn can_be_pinned(&self) -> bool {
        self.root.has_metadata() && self.is_editable() && !self.is_owned_by_operator()
    }

    pub(crate) fn is_in_same_object_as(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.object_identity, &other.object_identity)
    }
}

fn fall_back_to_generate_name(mut metadata: Meta, json: &[u8]) -> Result<Meta, DecodeError> {
    if metadata.name.is_empty() {
        let object: Value = decode(json)?;
        metadata.name = object["metadata"]["generateName"].as_str().unwrap_or_default().into();
    }
    Ok(metadata)
}

fn decode_pod_at(root: &PodRoot, object: &Value) -> Result<Pod, DecodeError> {
    let text = match root {
        PodRoot::Template(path) => path.get(object).unwrap_or(&Value::Null).to_string(),
        PodRoot::Spec(path) => json!({"spec": path.get(object)}).to_string(),
    };
    decode(text.as_bytes()).map(Pod::with_placeholder_container)
}
