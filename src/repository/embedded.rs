//! Takes the workloads out of an OpenShift Template and of an operator's ClusterServiceVersion, so
//! that they can be judged as manifests.

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::findings;
use crate::k8s::{FieldPath, Kind, ObjectRef};
use crate::manifest::{InputError, Manifests};
use crate::report::Finding;

const TEMPLATE: &str = "Template";
const CLUSTER_SERVICE_VERSION: &str = "ClusterServiceVersion";

/// The objects that one Template or ClusterServiceVersion makes.
pub(crate) struct EmbeddedObjects {
    /// The Template or the ClusterServiceVersion.
    pub holder: ObjectRef,
    objects: Vec<Value>,
    /// Where in the holder each object is. An object that is only beside the holder has no entry.
    paths: FxHashMap<ObjectRef, FieldPath>,
}

/// The objects of each Template and each ClusterServiceVersion of the input.
pub(crate) fn embedded_objects(files: &Manifests) -> Vec<EmbeddedObjects> {
    let mut all = Vec::new();
    // A dump of a cluster holds the workloads that were made of them.
    if files.holds(&Kind::NODE) {
        return all;
    }
    for holder in files.written_objects(TEMPLATE, &|_| true) {
        let mut embedded = EmbeddedObjects::new(holder.reference);
        embedded.add_template_objects(&holder.value);
        all.push(embedded);
    }
    for holder in files.written_objects(CLUSTER_SERVICE_VERSION, &|_| true) {
        let mut embedded = EmbeddedObjects::new(holder.reference);
        embedded.add_bundle_objects(&holder.value, files);
        all.push(embedded);
    }
    all.retain(|embedded| !embedded.paths.is_empty());
    all
}

impl EmbeddedObjects {
    fn new(holder: ObjectRef) -> Self {
        Self { holder, objects: Vec::new(), paths: FxHashMap::default() }
    }

    fn namespace(&self) -> &str {
        self.holder.namespace.as_deref().unwrap_or_default()
    }

    fn add(&mut self, object: Value, path: FieldPath) {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
        let reference = ObjectRef::new(
            text("/kind").unwrap_or_default(),
            text("/metadata/namespace").filter(|name| !name.is_empty()).unwrap_or(self.namespace()),
            text("/metadata/name").unwrap_or_default(),
        );
        self.paths.insert(reference, path);
        self.objects.push(object);
    }

    /// Adds the Template's objects of built-in kinds, with the default of each parameter.
    fn add_template_objects(&mut self, template: &Value) {
        let parameters = template["parameters"].as_array().map_or(&[][..], Vec::as_slice);
        for (index, written) in template["objects"].as_array().into_iter().flatten().enumerate() {
            let Some(kind) = written["kind"].as_str().and_then(Kind::named) else { continue };
            let mut object = written.clone();
            fill_in_parameters(&mut object, parameters);
            // OpenShift gives its own kinds their API group when it processes a Template.
            if *kind == Kind::DEPLOYMENT_CONFIG {
                object["apiVersion"] = kind.api_version().into();
            }
            self.add(object, FieldPath::of("objects").index(index));
        }
    }

    /// Adds the Deployments of a ClusterServiceVersion, and the PDBs that its bundle has beside it.
    fn add_bundle_objects(&mut self, version: &Value, files: &Manifests) {
        let path = FieldPath::of("spec.install.spec.deployments");
        let entries = path.get(version).and_then(Value::as_array).into_iter().flatten();
        for (index, entry) in entries.enumerate() {
            let deployment = json!({
                "apiVersion": Kind::DEPLOYMENT.api_version(),
                "kind": Kind::DEPLOYMENT.name,
                "metadata": {"name": entry["name"]},
                "spec": entry["spec"],
            });
            self.add(deployment, path.index(index));
        }
        // The Operator Lifecycle Manager puts the whole bundle in one namespace.
        for pdb in files.written_objects(&Kind::PDB.name, &|_| true) {
            if pdb.reference.namespace == self.holder.namespace
                || !files.writes_namespace(&pdb.reference)
            {
                self.objects.push(pdb.value);
            }
        }
    }

    /// The objects, as if they were a file of their own.
    pub(crate) fn manifests(&self) -> Result<Manifests, InputError> {
        let text: String = self.objects.iter().map(|object| format!("{object}\n")).collect();
        Manifests::from_text("its objects", &text, self.namespace())
    }

    /// The finding on a holder whose objects could not be checked.
    pub(crate) fn not_judged(&self, error: &dyn std::error::Error) -> Finding {
        findings::not_judged(&error.to_string()).on(self.holder.clone())
    }

    /// Moves a finding from the embedded objects to their holder, which is what a file has. It is
    /// `None` for a finding that concerns none of them.
    pub(crate) fn move_to_holder(&self, mut finding: Finding) -> Option<Finding> {
        let mut is_concerned = finding.related.iter().any(|object| self.paths.contains_key(object));
        for field in &mut finding.fields {
            if let Some(path) = self.paths.get(&field.object) {
                field.path.0.splice(..0, path.0.iter().cloned());
                field.object = self.holder.clone();
                is_concerned = true;
            }
        }
        let inner = finding.object.as_ref().and_then(|object| self.paths.get_key_value(object));
        if let Some((object, path)) = inner {
            finding.message =
                format!("For its {} {}: {}", object.kind, object.name, finding.message);
            finding = finding.on(self.holder.clone());
            if finding.fields.is_empty() {
                finding = finding.field(self.holder.clone(), path.clone());
            }
        } else if !is_concerned {
            return None;
        }
        // Applying an embedded object by itself would bypass its parameters or its operator.
        finding.fixes.clear();
        finding.risky_fix = None;
        finding.consequences.clear();
        Some(finding)
    }
}

/// Replaces `${NAME}` within strings, and a whole `${{NAME}}` with the JSON that it stands for. A
/// parameter that has no default gets its own name as text, and is absent as JSON.
fn fill_in_parameters(value: &mut Value, parameters: &[Value]) {
    match value {
        Value::String(text) if text.contains("${") => {
            for parameter in parameters {
                let name = parameter["name"].as_str().unwrap_or_default();
                let default = parameter["value"].as_str().filter(|default| !default.is_empty());
                if *text == format!("${{{{{name}}}}}") {
                    let as_json =
                        |text: &str| serde_json::from_str(text).unwrap_or_else(|_| text.into());
                    *value = default.map(as_json).unwrap_or_default();
                    return;
                }
                let stand_in = name.to_lowercase().replace('_', "-");
                *text = text.replace(&format!("${{{name}}}"), default.unwrap_or(&stand_in));
            }
        }
        Value::Array(elements) => {
            for element in elements {
                fill_in_parameters(element, parameters);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                fill_in_parameters(field, parameters);
            }
        }
        _ => {}
    }
}
