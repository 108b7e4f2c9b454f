//! Who else writes an object, and would undo a change made by hand.

use std::fmt;

use serde_json::Value;

/// A program that keeps an object as some other source describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Manager {
    Operator { kind: String, name: String },
    ArgoCd { application: String },
    Flux { kind: &'static str, name: String },
    Helm { release: Option<String> },
}

impl Manager {
    /// The object's outermost manager. Helm comes last, since Flux and Argo CD run it, and
    /// operators copy its labels.
    pub(crate) fn of_object(object: &Value) -> Option<Self> {
        let metadata = &object["metadata"];
        let text = |value: &Value| value.as_str().map(String::from);
        let label = |key: &str| text(&metadata["labels"][key]);
        let annotation = |key: &str| text(&metadata["annotations"][key]);

        let mut owners = metadata["ownerReferences"].as_array().into_iter().flatten();
        if let Some(owner) = owners.find(|owner| owner["controller"] == true) {
            return Some(Self::Operator {
                kind: text(&owner["kind"])?,
                name: text(&owner["name"])?,
            });
        }
        if let Some(application) = argo_application(metadata) {
            return Some(Self::ArgoCd { application: application.into() });
        }
        for (kind, key) in [
            ("HelmRelease", "helm.toolkit.fluxcd.io/name"),
            ("Kustomization", "kustomize.toolkit.fluxcd.io/name"),
        ] {
            if let Some(name) = label(key) {
                return Some(Self::Flux { kind, name });
            }
        }
        let release = annotation("meta.helm.sh/release-name");
        if release.is_none() && metadata["labels"]["app.kubernetes.io/managed-by"] != "Helm" {
            return None;
        }
        Some(Self::Helm { release: release.or(label("app.kubernetes.io/instance")) })
    }
}

/// The name of the Argo CD application that tracks the object with this metadata.
fn argo_application(metadata: &Value) -> Option<&str> {
    if let Some(tracking_id) = metadata["annotations"]["argocd.argoproj.io/tracking-id"].as_str() {
        return tracking_id.split(':').next();
    }
    if let Some(application) = metadata["labels"]["argocd.argoproj.io/instance"].as_str() {
        return Some(application);
    }
    // Other tools set the generic label too, so it counts only on an object that Argo CD wrote.
    let mut writers = metadata["managedFields"].as_array().into_iter().flatten();
    if writers.any(|entry| entry["manager"] == "argocd-controller") {
        return metadata["labels"]["app.kubernetes.io/instance"].as_str();
    }
    None
}

/// The sentence that tells the user where the change belongs.
impl fmt::Display for Manager {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (who, place) = match self {
            Self::Operator { kind, name } => (format!("{kind} {name}"), "there"),
            Self::ArgoCd { application } => {
                (format!("Argo CD application {application}"), "in its source")
            }
            Self::Flux { kind, name } => (format!("Flux {kind} {name}"), "in its source"),
            Self::Helm { release } => (
                release.as_ref().map_or("Helm".into(), |name| format!("Helm release {name}")),
                "in the chart or its values",
            ),
        };
        write!(
            formatter,
            "{who} manages this object: the change belongs {place}, or it may be undone."
        )
    }
}
