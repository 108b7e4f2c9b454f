//! Reads `TYPE/NAME` as kubectl does, and finds the kind that the type stands for.

use std::fmt;
use std::str::FromStr;

use crate::cluster::{ApiError, ApiResource, Client, Discovery};
use crate::concurrent::join_all;
use crate::k8s::{Kind, Scope, Str, WorkloadKind};

/// A workload as the user names it, such as `deploy/web` or `runners.example.com/ci`.
#[derive(Clone, Debug)]
pub struct Target {
    /// The kind, plural or short name, in lower case and without its API group.
    r#type: Str,
    /// What follows the first dot of the type: an API group, or a version and an API group.
    qualifier: Option<Str>,
    pub name: Str,
}

/// A text that is not `TYPE/NAME`.
#[derive(Debug, thiserror::Error)]
#[error("write a workload as TYPE/NAME, such as deployment/web")]
pub struct MalformedTarget;

impl FromStr for Target {
    type Err = MalformedTarget;

    fn from_str(text: &str) -> Result<Self, MalformedTarget> {
        let (full_type, name) = text.split_once('/').ok_or(MalformedTarget)?;
        if full_type.is_empty() || name.is_empty() || name.contains('/') {
            return Err(MalformedTarget);
        }
        let full_type = full_type.to_lowercase();
        let (r#type, qualifier) = match full_type.split_once('.') {
            Some((r#type, qualifier)) => (r#type, Some(qualifier.into())),
            None => (full_type.as_str(), None),
        };
        Ok(Self { r#type: r#type.into(), qualifier, name: name.into() })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.qualifier {
            Some(qualifier) => write!(f, "{}.{qualifier}/{}", self.r#type, self.name),
            None => write!(f, "{}/{}", self.r#type, self.name),
        }
    }
}

impl Target {
    /// Whether the target names the object of this kind and name.
    pub fn matches(&self, kind: &Kind, name: &str) -> bool {
        self.name == name && self.matches_kind(kind)
    }

    fn matches_kind(&self, kind: &Kind) -> bool {
        let is_short_name =
            WorkloadKind::of(kind).is_some_and(|built_in| self.r#type == built_in.short_name);
        let is_full_name =
            self.r#type == kind.plural || self.r#type.eq_ignore_ascii_case(&kind.name);
        self.matches_group(&kind.group, &kind.version) && (is_short_name || is_full_name)
    }

    fn matches_group(&self, group: &str, version: &str) -> bool {
        let Some(qualifier) = &self.qualifier else { return true };
        qualifier == group || *qualifier == format!("{version}.{group}")
    }

    /// The kind that the type stands for: a built-in workload kind, or else one that the server has.
    pub async fn find_kind(&self, server: &Client) -> Result<Option<Kind>, ApiError> {
        for built_in in WorkloadKind::ALL {
            if self.matches_kind(&built_in.kind) {
                return Ok(Some(built_in.kind.clone()));
            }
        }
        let discovery = Discovery::of(server);
        let groups = discovery.groups().await?;
        let mut requests = Vec::new();
        for (group, versions) in &groups {
            if let Some(preferred) = versions.first()
                && self.matches_group(group, preferred)
            {
                requests.push(discovery.resources(group, preferred));
            }
        }
        // An error is passed over: an aggregated API that is down says nothing about the others.
        let mut resources = join_all(requests).await.into_iter().filter_map(Result::ok).flatten();
        Ok(resources.find(|resource| self.matches_resource(resource)).map(|resource| resource.kind))
    }

    fn matches_resource(&self, resource: &ApiResource) -> bool {
        let is_short_name = resource.short_names.iter().any(|short| *short == self.r#type);
        resource.kind.scope == Scope::Namespaced
            && (is_short_name || self.matches_kind(&resource.kind))
    }
}
