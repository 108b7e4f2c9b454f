//! Objects that make pods, and the pod template in each.

use std::rc::Rc;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::k8s::{
    self, DecodeError, FieldPath, Kind, Meta, ObjectRef, PartialObjectMeta, PodTemplate, Str,
    WorkloadKind, decode,
};
use crate::psa::field::Field;
use crate::psa::path::Root;
use crate::psa::pod::{Annotated, Pod, Spec};
use crate::scc::snapshot::custom_resource as templates;
use crate::scc::snapshot::custom_resource::Found;
use crate::scc::snapshot::hook::Hook;

/// One pod template. A custom resource with several makes several of these.
#[derive(Clone, Debug)]
pub struct Workload {
    pub kind: Kind,
    /// Without a name, `name` is the `generateName`.
    pub metadata: Meta,
    pub root: Root,
    pub pod: Pod,
    pub origin: Origin,
    /// It will never make a pod again, or the kubelet makes it.
    pub is_idle: bool,
    /// A Job with no pod running. It keeps its template when its CronJob is corrected.
    pub is_waiting_job: bool,
    /// Another object in the files has the same `generateName`, so no fix can name this one.
    pub shares_generate_name: bool,
    /// Shared by the templates of one object.
    identity: Rc<()>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Server,
    File,
    /// A file, where nothing says which namespace it will be installed in.
    FileWithoutNamespace,
}

/// What admission needs of a StatefulSet, a Job or a Pod besides its template.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Extras {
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

impl Workload {
    pub fn built_in(
        known: &WorkloadKind,
        json: &[u8],
        origin: Origin,
    ) -> Result<Self, DecodeError> {
        let kind = &known.kind;
        let (metadata, template) = if *kind == Kind::POD {
            let pod: PodTemplate<Spec> = decode(json)?;
            (pod.metadata.clone(), pod)
        } else {
            let workload: k8s::Workload<Spec> = decode(json)?;
            (workload.metadata, workload.spec.into_template())
        };
        let has_extras = [Kind::STATEFUL_SET, Kind::JOB, Kind::POD].contains(kind);
        let Extras { spec, status } = if has_extras { decode(json)? } else { Extras::default() };
        let pod = Pod {
            metadata: Annotated { annotations: template.metadata.annotations },
            spec: template.spec,
            claims: spec.volume_claim_templates.into_iter().map(|it| it.metadata.name).collect(),
            account_withholds_token: false,
        };
        let root = Root::Template(known.template_path());
        if pod.spec.containers.is_empty() {
            let field = root.spec().key("containers").to_string();
            return Err(DecodeError { field, problem: "is missing or empty".into() });
        }
        let ended =
            |it: &Condition| matches!(&*it.r#type, "Complete" | "Failed") && it.status == "True";
        let is_idle = (*kind == Kind::JOB && status.conditions.iter().any(ended))
            || matches!(&*status.phase, "Succeeded" | "Failed")
            || metadata.annotations.contains("kubernetes.io/config.mirror");
        let metadata = named(metadata, json)?;
        let is_waiting_job = *kind == Kind::JOB && status.active == 0;
        let kind = kind.clone();
        Ok(Self {
            kind,
            metadata,
            root,
            pod,
            origin,
            is_idle,
            is_waiting_job,
            shares_generate_name: false,
            identity: Rc::default(),
        })
    }

    /// The pod templates in an object of any other kind. One that does not read as a pod is an
    /// error of its own, as the resource may give its fields another meaning.
    pub fn custom(
        kind: &Kind,
        json: &[u8],
        origin: Origin,
    ) -> Result<Vec<Result<Self, Box<Unjudged>>>, DecodeError> {
        if !templates::may_make_pods(&kind.group, json) {
            return Ok(Vec::new());
        }
        let object: Value = decode(json)?;
        let metadata =
            named(decode(object["metadata"].to_string().as_bytes()).unwrap_or_default(), json)?;
        let Found { templates, setting } = templates::find(&object);
        let unjudged = |path, cause| {
            let object = ObjectRef::of(kind, &metadata.namespace, &metadata.name);
            Err(Box::new(Unjudged { kind: kind.clone(), object, path, cause }))
        };
        let identity = Rc::new(());
        let workload = |root: Root| match read_pod(&root, &object) {
            Ok(pod) => {
                let (kind, metadata) = (kind.clone(), metadata.clone());
                Ok(Self {
                    kind,
                    metadata,
                    root,
                    pod,
                    origin,
                    is_idle: false,
                    is_waiting_job: false,
                    shares_generate_name: false,
                    identity: identity.clone(),
                })
            }
            Err(cause) => unjudged(root.spec(), Some(cause)),
        };
        Ok(templates
            .into_iter()
            .map(workload)
            .chain(setting.map(|path| unjudged(path, None)))
            .collect())
    }

    pub fn object_ref(&self) -> ObjectRef {
        ObjectRef::of(&self.kind, &self.metadata.namespace, &self.metadata.name)
    }

    /// The namespace and the name of its service account.
    pub fn account(&self) -> (Str, Str) {
        (self.metadata.namespace.clone(), self.pod.service_account().into())
    }

    pub fn path(&self, field: &Field) -> FieldPath {
        field.path(&self.root, &self.pod)
    }

    /// How Helm runs it, if it is a hook in a manifest.
    pub fn hook(&self) -> Option<Hook<'_>> {
        Hook::of(&self.metadata)
            .filter(|_| self.origin != Origin::Server && self.metadata.uid.is_empty())
    }

    pub fn is_existing_pod(&self) -> bool {
        self.kind == Kind::POD && !self.metadata.uid.is_empty()
    }

    /// Whether an operator owns it, and would undo an edit.
    pub fn is_operated(&self) -> bool {
        self.metadata.controller().is_some_and(|owner| !WorkloadKind::is_owner(owner))
    }

    pub fn is_custom(&self) -> bool {
        WorkloadKind::of(&self.kind).is_none()
    }

    /// Whether its edits cannot be printed as an object. The API refuses a change to the template of
    /// a Job or to a Pod.
    pub fn is_immutable(&self) -> bool {
        self.shares_generate_name
            || (self.origin == Origin::Server && [Kind::JOB, Kind::POD].contains(&self.kind))
    }

    pub fn is_in_same_object_as(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.identity, &other.identity)
    }
}

/// What may make pods in a custom resource, and was not judged.
#[derive(Debug)]
pub struct Unjudged {
    pub kind: Kind,
    pub object: ObjectRef,
    pub path: FieldPath,
    /// Why a template does not read as a pod. None for a setting outside any template.
    pub cause: Option<DecodeError>,
}

fn named(mut metadata: Meta, json: &[u8]) -> Result<Meta, DecodeError> {
    if metadata.name.is_empty() {
        let object: Value = decode(json)?;
        metadata.name = object["metadata"]["generateName"].as_str().unwrap_or_default().into();
    }
    Ok(metadata)
}

fn read_pod(root: &Root, object: &Value) -> Result<Pod, DecodeError> {
    let at = |path: &FieldPath| path.get(object);
    let text = match root {
        Root::Template(path) => at(path).unwrap_or(&Value::Null).to_string(),
        Root::Spec(path) => json!({"spec": at(path)}).to_string(),
    };
    decode(text.as_bytes()).map(Pod::with_a_container)
}
