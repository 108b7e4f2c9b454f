//! Admission webhooks, and the requests that they intercept.

use super::MatchCondition;
use crate::k8s::{Meta, Selector, Str, StringMap};

objects! {
    /// A MutatingWebhookConfiguration or a ValidatingWebhookConfiguration.
    pub struct WebhookConfiguration {
        /// Gathering sets the kind, since the items of a list name none.
        #[serde(skip)]
        pub kind: Str,
        pub metadata: Meta,
        pub webhooks: Vec<Webhook>,
    }

    /// One admission webhook.
    pub struct Webhook {
        pub name: Str,
        pub client_config: WebhookClient,
        pub failure_policy: Str,
        pub rules: Vec<WebhookRule>,
        pub namespace_selector: Selector,
        pub object_selector: Selector,
        pub match_conditions: Vec<MatchCondition>,
    }

    /// Where the API server sends a webhook's requests. A webhook with a URL has no Service.
    pub struct WebhookClient {
        pub service: Option<ServiceName>,
    }

    /// The Service that answers a webhook.
    pub struct ServiceName {
        pub namespace: Str,
        pub name: Str,
    }

    /// The operations and resources for which a webhook is called.
    pub struct WebhookRule {
        api_groups: Vec<Str>,
        api_versions: Vec<Str>,
        resources: Vec<Str>,
        operations: Vec<Str>,
        scope: Str,
    }
}

/// A request about a pod that a drain makes, or causes a controller to make.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodRequest {
    Create,
    Evict,
    Delete,
}

/// Whether a webhook is called for a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interception {
    Certain,
    /// The call depends on match conditions, or on the labels of a namespace that could not be
    /// read.
    Possible,
    None,
}

impl Webhook {
    /// Whether requests are refused while the webhook cannot be reached.
    pub fn fails_closed(&self) -> bool {
        self.failure_policy != "Ignore"
    }

    pub fn has_rule_for(&self, request: PodRequest) -> bool {
        self.rules.iter().any(|rule| rule.matches(request))
    }

    /// Whether the webhook is called for a request about a pod with these `labels`.
    /// `namespace_labels` is `None` if the pod's namespace could not be read.
    pub fn intercepts(
        &self,
        request: PodRequest,
        namespace: &str,
        namespace_labels: Option<&StringMap>,
        labels: &StringMap,
    ) -> Interception {
        // The object of an eviction is the Eviction, which has no labels.
        let no_labels = StringMap::default();
        let labels = if request == PodRequest::Evict { &no_labels } else { labels };
        if !self.has_rule_for(request) || !self.object_selector.matches(labels) {
            return Interception::None;
        }
        let selects_namespace = match namespace_labels {
            Some(labels) => Some(self.namespace_selector.matches(labels)),
            None if self.namespace_selector.is_empty() => Some(true),
            None => None,
        };
        let conditions =
            self.match_conditions.iter().map(|condition| condition.holds_in(namespace));
        let mut interception = Interception::Certain;
        for holds in conditions.chain([selects_namespace]) {
            match holds {
                Some(true) => {}
                Some(false) => return Interception::None,
                None => interception = Interception::Possible,
            }
        }
        interception
    }
}

impl WebhookRule {
    fn matches(&self, request: PodRequest) -> bool {
        let (operation, subresource) = match request {
            PodRequest::Create => ("CREATE", ""),
            PodRequest::Evict => ("CREATE", "eviction"),
            PodRequest::Delete => ("DELETE", ""),
        };
        let covers = |item: &str, wanted: &str| item == wanted || item == "*";
        let lists = |list: &[Str], wanted| list.iter().any(|item| covers(item, wanted));
        // `pods/*` matches the pod itself too, but `*` matches no subresource.
        let names_resource = self.resources.iter().any(|item| {
            let (resource, item_subresource) = item.split_once('/').unwrap_or((item, ""));
            covers(resource, "pods") && covers(item_subresource, subresource)
        });
        self.scope != "Cluster"
            && lists(&self.api_groups, "")
            && (self.api_versions.is_empty() || lists(&self.api_versions, "v1"))
            && lists(&self.operations, operation)
            && names_resource
    }
}
