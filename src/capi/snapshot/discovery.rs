//! The values of `--node-group-auto-discovery`.

use std::fmt;

use crate::capi::snapshot::scalable::{ClusterId, Scalable};
use crate::k8s::Str;

const DISCOVERER: &str = "clusterapi";
const NAMESPACE: &str = "namespace";
const CLUSTER_NAME: &str = "clusterName";

/// One flag. All of its parts must match.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spec {
    pub namespace: Option<Str>,
    pub cluster: Option<Str>,
    pub labels: Vec<(Str, Str)>,
}

/// All flags, of which any one must match. With none, everything does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Discovery(pub Vec<Spec>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SpecError {
    #[error("it must have exactly one colon, as in clusterapi:key=value")]
    Colons,
    #[error("it starts with {0:?}, not with clusterapi")]
    Discoverer(String),
    #[error("{0:?} is not one key=value pair")]
    Pair(String),
    #[error("{0:?} is read as a label, and is not a valid one")]
    Label(String),
}

/// A label filter whose key was meant to be `namespace` or `clusterName`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Misspelling {
    pub written: Str,
    pub meant: &'static str,
}

impl Spec {
    pub fn parse(text: &str) -> Result<Self, SpecError> {
        let (discoverer, pairs) = split_in_two(text, ':').ok_or(SpecError::Colons)?;
        if discoverer != DISCOVERER {
            return Err(SpecError::Discoverer(discoverer.into()));
        }
        let mut spec = Self::default();
        for pair in pairs.split(',').filter(|pair| !pair.is_empty()) {
            let (key, value) =
                split_in_two(pair, '=').ok_or_else(|| SpecError::Pair(pair.into()))?;
            if ![NAMESPACE, CLUSTER_NAME].contains(&key) && !is_label(key, value) {
                return Err(SpecError::Label(pair.into()));
            }
            spec.set(key, value);
        }
        Ok(spec)
    }

    /// The pairs that can be made out in a value that does not parse.
    pub fn parse_lossy(text: &str) -> Self {
        let mut spec = Self::default();
        for pair in text.split(|c: char| ",:;\"'".contains(c) || c.is_whitespace()) {
            let parts: Vec<&str> = pair.split('=').filter(|part| !part.is_empty()).collect();
            if let [.., key, value] = parts[..]
                && is_label(key, value)
            {
                spec.set(key, value);
            }
        }
        spec
    }

    fn set(&mut self, key: &str, value: &str) {
        let filter = (!value.is_empty()).then(|| value.into());
        match key {
            NAMESPACE => self.namespace = filter,
            CLUSTER_NAME => self.cluster = filter,
            _ => self.labels.push((key.into(), value.into())),
        }
    }

    pub fn admits(&self, cluster: &ClusterId) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| *namespace == cluster.namespace)
            && self.cluster.as_ref().is_none_or(|name| *name == cluster.name)
    }

    pub fn matches(&self, object: &Scalable) -> bool {
        self.admits(&object.cluster)
            && self.labels.iter().all(|(key, value)| object.meta.labels.get(key) == Some(value))
    }
}

impl Discovery {
    /// The only namespace that is listed, for all flags. Without one, lists are cluster-wide.
    pub fn listed(&self) -> Option<&Str> {
        self.0.iter().find_map(|spec| spec.namespace.as_ref())
    }

    pub fn matches(&self, object: &Scalable) -> bool {
        self.listed().is_none_or(|listed| *listed == object.meta.namespace)
            && (self.0.is_empty() || self.0.iter().any(|spec| spec.matches(object)))
    }

    /// The `clusterName` that every flag gives, if there is one.
    pub fn named_cluster(&self) -> Option<&Str> {
        let name = self.0.first()?.cluster.as_ref()?;
        self.0.iter().all(|spec| spec.cluster.as_ref() == Some(name)).then_some(name)
    }

    /// Whether no other cluster, present or future, can match.
    pub fn is_confined_to(&self, cluster: &ClusterId) -> bool {
        self.listed() == Some(&cluster.namespace)
            && (cluster.name.is_empty() || self.named_cluster() == Some(&cluster.name))
    }

    /// Matches all that this one does in `cluster`, under the same label filters, and nothing in
    /// any other cluster.
    pub fn confined_to(&self, cluster: &ClusterId) -> Self {
        let any_admits = self.0.iter().any(|spec| spec.admits(cluster));
        let confine = |labels: &[(Str, Str)]| Spec {
            namespace: Some(cluster.namespace.clone()),
            cluster: Some(cluster.name.clone()).filter(|name| !name.is_empty()),
            labels: labels.to_vec(),
        };
        let mut specs = Vec::new();
        for spec in self.0.iter().filter(|spec| spec.admits(cluster) || !any_admits) {
            let spec = confine(&spec.labels);
            if !specs.contains(&spec) {
                specs.push(spec);
            }
        }
        if specs.is_empty() {
            specs.push(confine(&[]));
        }
        Self(specs)
    }

    /// What was meant, and the keys that stood in the way. A key that `is_label` is left alone.
    pub fn respelt(&self, is_label: impl Fn(&str) -> bool) -> (Self, Vec<Misspelling>) {
        let (mut meant, mut misspellings) = (self.clone(), Vec::new());
        for spec in &mut meant.0 {
            for (key, value) in std::mem::take(&mut spec.labels) {
                let resembled = resembles(&key).filter(|_| !is_label(&key));
                spec.set(resembled.unwrap_or(&key), &value);
                misspellings.extend(resembled.map(|meant| Misspelling { written: key, meant }));
            }
        }
        (meant, misspellings)
    }

    pub fn flags(&self) -> Vec<String> {
        self.0.iter().map(|spec| format!("--node-group-auto-discovery={spec}")).collect()
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = [(NAMESPACE, &self.namespace), (CLUSTER_NAME, &self.cluster)];
        let named = named.into_iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
        let labels = self.labels.iter().map(|(key, value)| (key.as_str(), value));
        let pairs: Vec<_> =
            named.chain(labels).map(|(key, value)| format!("{key}={value}")).collect();
        write!(f, "{DISCOVERER}:{}", pairs.join(","))
    }
}

fn split_in_two(text: &str, separator: char) -> Option<(&str, &str)> {
    text.split_once(separator).filter(|(_, rest)| !rest.contains(separator))
}

fn resembles(key: &str) -> Option<&'static str> {
    let key = key.to_lowercase().replace(['-', '_', '.'], "");
    let near = |word: &str| strsim::damerau_levenshtein(&key, word) <= 2;
    if near("namespace") || ["ns", "clusternamespace"].contains(&key.as_str()) {
        Some(NAMESPACE)
    } else {
        (near("clustername") || key == "cluster").then_some(CLUSTER_NAME)
    }
}

fn is_label(key: &str, value: &str) -> bool {
    let edges = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.ends_with(|c: char| c.is_ascii_alphanumeric())
    };
    let is_name = |text: &str| {
        text.len() <= 63
            && edges(text)
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let is_key = match key.split_once('/') {
        Some((prefix, name)) => is_dns_name(prefix) && is_name(name),
        None => is_name(key),
    };
    is_key && (value.is_empty() || is_name(value))
}

/// Whether it can be the name of a Cluster, or the prefix of a label.
pub fn is_dns_name(text: &str) -> bool {
    let is_part = |part: &str| {
        !part.is_empty()
            && part.trim_matches('-') == part
            && part.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
    };
    text.len() <= 253 && text.split('.').all(is_part)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spec_reads_as_the_autoscaler_reads_it() {
        for (text, read) in [
            ("clusterapi:", Ok("clusterapi:")),
            ("clusterapi:,clusterName=a,,", Ok("clusterapi:clusterName=a")),
            ("clusterapi:namespace=a,namespace=b", Ok("clusterapi:namespace=b")),
            ("clusterapi:namespace=a,namespace=", Ok("clusterapi:")),
            ("clusterapi:a.io/b=,namespace=$(X)", Ok("clusterapi:namespace=$(X),a.io/b=")),
            ("", Err(SpecError::Colons)),
            ("clusterapi:a=b:c", Err(SpecError::Colons)),
            ("asg:tag=a", Err(SpecError::Discoverer("asg".into()))),
            ("clusterapi:a", Err(SpecError::Pair("a".into()))),
            ("clusterapi:a==b", Err(SpecError::Pair("a==b".into()))),
            ("clusterapi:a=b, namespace=c", Err(SpecError::Label(" namespace=c".into()))),
            ("clusterapi:a=$(X)", Err(SpecError::Label("a=$(X)".into()))),
            ("clusterapi:A.io/b=c", Err(SpecError::Label("A.io/b=c".into()))),
        ] {
            let parsed = Spec::parse(text).map(|spec| spec.to_string());
            assert_eq!(parsed, read.map(String::from), "{text}");
        }
    }

    #[test]
    fn the_filters_of_a_malformed_spec_are_recovered() {
        for text in [
            "namespace=a,pool=x",
            "clusterapi:namespace=a:pool=x",
            "\"clusterapi:namespace=a, pool==x\"",
            "clusterapi=namespace=a;pool=x,stray",
        ] {
            assert_eq!(
                Spec::parse_lossy(text).to_string(),
                "clusterapi:namespace=a,pool=x",
                "{text}"
            );
        }
    }

    #[test]
    fn only_keys_close_to_the_two_special_ones_are_misspellings() {
        for key in ["clustername", "cluster-name", "ClusterName", "clusterNmae", "cluster"] {
            assert_eq!(resembles(key), Some(CLUSTER_NAME), "{key}");
        }
        for key in ["Namespace", "namespaces", "ns"] {
            assert_eq!(resembles(key), Some(NAMESPACE), "{key}");
        }
        for key in ["cluster-autoscaler", "cluster.x-k8s.io/cluster-name", "name", "cluster-type"] {
            assert_eq!(resembles(key), None, "{key}");
        }
    }

    #[test]
    fn whatever_is_read_or_recovered_prints_as_a_spec_that_reads_the_same() {
        let pieces =
            ["clusterapi:", "namespace", "clusterName", "=", "=", ",", ":", "a", "/", " ", "é"];
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..20_000 {
            let text: String =
                (0..random.usize(..9)).filter_map(|_| random.choice(pieces)).collect();
            let spec = Spec::parse(&text).unwrap_or_else(|_| Spec::parse_lossy(&text));
            assert_eq!(Spec::parse(&spec.to_string()), Ok(spec), "{text}");
        }
    }
}
