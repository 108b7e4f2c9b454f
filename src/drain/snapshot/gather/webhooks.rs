//! Reads admission webhooks, and the Services behind those that bear on a drain.

use futures::try_join;

use crate::cluster::{self, Gap, Known, Source};
use crate::drain::snapshot::{PodRequest, Webhook, WebhookConfiguration};
use crate::k8s::{Kind, ListOptions, Str};

/// Reads the mutating and the validating webhook configurations.
pub(crate) async fn read(
    source: &Source,
) -> Result<Known<Vec<WebhookConfiguration>>, cluster::Error> {
    let read = async |kind: Kind| {
        let mut listed = source.list::<WebhookConfiguration>(&kind, &ListOptions::all()).await?;
        for configuration in listed.iter_mut().flatten() {
            configuration.kind = kind.name.clone();
        }
        Ok::<_, cluster::Error>(listed)
    };
    Ok(match try_join!(read(Kind::MUTATING_WEBHOOKS), read(Kind::VALIDATING_WEBHOOKS))? {
        (Ok(mutating), Ok(validating)) => Ok([mutating, validating].concat()),
        // A dump that asked for both shows only the kind that the cluster has.
        (Ok(some), Err(Gap::NotInInput { .. })) | (Err(Gap::NotInInput { .. }), Ok(some)) => {
            Ok(some)
        }
        (Err(gap), _) | (_, Err(gap)) => Err(gap),
    })
}

/// The namespaces of the Services without which no pod is created or removed. An operator may need
/// to hear of an eviction even if its webhook fails open.
pub(crate) fn backend_namespaces(all: &[WebhookConfiguration]) -> impl Iterator<Item = &Str> {
    let is_needed = |webhook: &&Webhook| {
        webhook.has_rule_for(PodRequest::Evict)
            || (webhook.fails_closed()
                && (webhook.has_rule_for(PodRequest::Create)
                    || webhook.has_rule_for(PodRequest::Delete)))
    };
    let webhooks = all.iter().flat_map(|configuration| &configuration.webhooks).filter(is_needed);
    webhooks.filter_map(|webhook| Some(&webhook.client_config.service.as_ref()?.namespace))
}
