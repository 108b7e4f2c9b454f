//! Fail-closed admission webhooks that check the pods of their own only backend. Once that pod is
//! evicted, the server refuses its replacement and every other pod that the webhook checks.

use crate::drain::checks::webhook_backends::{DeadlockedWebhook, deadlock};
use crate::drain::checks::webhooks::Call;
use crate::drain::snapshot::gather::manifests::ManifestObjects;
use crate::drain::snapshot::{
    Interception, Listing, PodRequest, Service, Template, Templates, Webhook,
};
use crate::k8s::StringMap;
use crate::report::Finding;

/// The server gives every namespace this label, with its name as the value.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

pub(super) fn check(
    manifests: &ManifestObjects<'_>,
    templates: &Templates,
    services: &Listing<Service>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for configuration in &manifests.webhooks {
        let found = configuration.webhooks.iter().find_map(|webhook| {
            let backend = only_backend(webhook, templates, services)?;
            if checks_own_pod(manifests, webhook, backend) {
                Some((webhook, backend))
            } else {
                None
            }
        });
        let Some((webhook, backend)) = found else { continue };
        let call = Call { interception: Interception::Certain, configuration, webhook };
        let served_by = format!("the one replica of {}", backend.object);
        let hint = "Exempt the backend's namespace with a namespaceSelector, or its pods with an \
            objectSelector.";
        let finding = deadlock(&[DeadlockedWebhook { call, served_by }]);
        findings
            .extend(finding.map(|finding| finding.related([backend.object.clone()]).hint(hint)));
    }
    findings
}

/// The workload behind a fail-closed webhook's Service, if that is one workload of one replica.
fn only_backend<'t>(
    webhook: &Webhook,
    templates: &'t Templates,
    services: &Listing<Service>,
) -> Option<&'t Template> {
    if !webhook.fails_closed() || !webhook.has_rule_for(PodRequest::Create) {
        return None;
    }
    let name = webhook.client_config.service.as_ref()?;
    let service = services.get(&name.namespace, &name.name).ok().flatten()?;
    let mut backends = templates.all.values().filter(|template| {
        template.object.namespace.as_ref() == Some(&name.namespace)
            && service.selects(&template.labels)
    });
    let backend = backends.next()?;
    if backends.next().is_some() || backend.replicas()?.count != 1 {
        return None;
    }
    Some(backend)
}

/// Whether it is certain that the server calls the webhook for a new pod of the backend.
fn checks_own_pod(manifests: &ManifestObjects<'_>, webhook: &Webhook, backend: &Template) -> bool {
    let namespace = backend.object.namespace.as_deref().unwrap_or_default();
    let needs_only_name =
        webhook.namespace_selector.0.iter().all(|requirement| requirement.key == NAME_LABEL);
    let mut labels = match manifests.namespace_labels.get(namespace) {
        Some(labels) => labels.clone(),
        None if needs_only_name => StringMap::default(),
        None => return false,
    };
    labels.insert(NAME_LABEL, namespace);
    let interception =
        webhook.intercepts(PodRequest::Create, namespace, Some(&labels), &backend.labels);
    interception == Interception::Certain
}
