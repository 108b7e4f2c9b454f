//! Reads the values of `--node-group-auto-discovery`, and matches node groups against them.

use std::fmt;

use super::scalable::{ClusterId, Scalable};
use crate::k8s::Str;

const DISCOVERER: &str = "clusterapi";
const NAMESPACE: &str = "namespace";
const CLUSTER_NAME: &str = "clusterName";

/// The value of one discovery flag. A node group matches if it passes every filter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DiscoverySpec {
    pub namespace: Option<Str>,
    pub cluster_name: Option<Str>,
    pub labels: Vec<(Str, Str)>,
}

/// All discovery flags of an autoscaler. A node group matches if it matches any one of them, or if
/// there are none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Discovery {
    pub specs: Vec<DiscoverySpec>,
}

/// Why the autoscaler rejects the value of a discovery flag.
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
pub(crate) struct Misspelling {
    pub written: Str,
    pub meant: &'static str,
}

impl DiscoverySpec {
    /// Reads `clusterapi:key=value,key=value` as the autoscaler does.
    pub fn parse(text: &str) -> Result<Self, SpecError> {
        let (discoverer, pairs) = split_in_two(text, ':').ok_or(SpecError::Colons)?;
        if discoverer != DISCOVERER {
            return Err(SpecError::Discoverer(discoverer.into()));
        }
        let mut spec = Self::default();
        for pair in pairs.split(',').filter(|pair| !pair.is_empty()) {
            let (key, value) =
                split_in_two(pair, '=').ok_or_else(|| SpecError::Pair(pair.into()))?;
            if ![NAMESPACE, CLUSTER_NAME].contains(&key) && !is_valid_label(key, value) {
                return Err(SpecError::Label(pair.into()));
            }
            spec.add_filter(key, value);
        }
        Ok(spec)
    }

    /// Recovers the pairs that can be made out in a value that does not parse.
    pub fn parse_lossy(text: &str) -> Self {
        let is_separator =
            |character: char| ",:;\"'".contains(character) || character.is_whitespace();
        let mut spec = Self::default();
        for pair in text.split(is_separator) {
            let parts: Vec<&str> = pair.split('=').filter(|part| !part.is_empty()).collect();
            if let [.., key, value] = parts[..]
                && is_valid_label(key, value)
            {
                spec.add_filter(key, value);
            }
        }
        spec
    }

    /// For `namespace` and `clusterName` the last value wins, and an empty one filters nothing.
    fn add_filter(&mut self, key: &str, value: &str) {
        match key {
            NAMESPACE => self.namespace = non_empty(value),
            CLUSTER_NAME => self.cluster_name = non_empty(value),
            _ => self.labels.push((key.into(), value.into())),
        }
    }

    /// Whether the cluster passes the filters `namespace` and `clusterName`.
    fn matches_cluster(&self, cluster: &ClusterId) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| *namespace == cluster.namespace)
            && self.cluster_name.as_ref().is_none_or(|name| *name == cluster.name)
    }

    pub fn matches(&self, object: &Scalable) -> bool {
        self.matches_cluster(&object.cluster)
            && self.labels.iter().all(|(key, value)| object.meta.labels.get(key) == Some(value))
    }
}

impl Discovery {
    /// The only namespace that the autoscaler lists, for all flags: the first that any flag names.
    /// Without one, its lists are cluster-wide.
    pub(crate) fn listed_namespace(&self) -> Option<&Str> {
        self.specs.iter().find_map(|spec| spec.namespace.as_ref())
    }

    /// The namespaces that flags name besides the listed one. Those flags match nothing.
    pub(crate) fn unlisted_namespaces(&self) -> Vec<&Str> {
        let named = self.specs.iter().filter_map(|spec| spec.namespace.as_ref());
        named.filter(|namespace| Some(*namespace) != self.listed_namespace()).collect()
    }

    pub(crate) fn matches(&self, object: &Scalable) -> bool {
        self.listed_namespace().is_none_or(|listed| *listed == object.meta.namespace)
            && (self.specs.is_empty() || self.specs.iter().any(|spec| spec.matches(object)))
    }

    /// The `clusterName` that every flag gives, if all give the same.
    pub(crate) fn common_cluster_name(&self) -> Option<&Str> {
        let name = self.specs.first()?.cluster_name.as_ref()?;
        self.specs.iter().all(|spec| spec.cluster_name.as_ref() == Some(name)).then_some(name)
    }

    /// Whether no other cluster, present or future, can match.
    pub(crate) fn is_confined_to(&self, cluster: &ClusterId) -> bool {
        self.listed_namespace() == Some(&cluster.namespace)
            && (cluster.name.is_empty() || self.common_cluster_name() == Some(&cluster.name))
    }

    /// Flags that match all that these do in `cluster`, under the same label filters, and nothing
    /// in any other cluster.
    pub(crate) fn confined_to(&self, cluster: &ClusterId) -> Self {
        let confined_spec = |labels: &[(Str, Str)]| DiscoverySpec {
            namespace: Some(cluster.namespace.clone()),
            cluster_name: non_empty(&cluster.name),
            labels: labels.to_vec(),
        };
        // The flags for other clusters are dropped. If every flag is for another cluster, they are
        // taken to name the wrong one, and keep their label filters.
        let has_spec_for_cluster = self.specs.iter().any(|spec| spec.matches_cluster(cluster));
        let mut specs = Vec::new();
        for spec in &self.specs {
            if has_spec_for_cluster && !spec.matches_cluster(cluster) {
                continue;
            }
            let confined = confined_spec(&spec.labels);
            if !specs.contains(&confined) {
                specs.push(confined);
            }
        }
        if specs.is_empty() {
            specs.push(confined_spec(&[]));
        }
        Self { specs }
    }

    /// The flags with each misspelt `namespace` or `clusterName` corrected, and the misspellings.
    /// A key for which `is_real_label` holds is left alone.
    pub(crate) fn correct_spelling(
        &self,
        is_real_label: impl Fn(&str) -> bool,
    ) -> (Self, Vec<Misspelling>) {
        let mut corrected = self.clone();
        let mut misspellings = Vec::new();
        for spec in &mut corrected.specs {
            for (key, value) in std::mem::take(&mut spec.labels) {
                match resembled_key(&key) {
                    Some(meant) if !is_real_label(&key) => {
                        spec.add_filter(meant, &value);
                        misspellings.push(Misspelling { written: key, meant });
                    }
                    _ => spec.add_filter(&key, &value),
                }
            }
        }
        (corrected, misspellings)
    }

    /// The flags as words of a command line.
    pub(crate) fn to_flags(&self) -> Vec<String> {
        self.specs.iter().map(|spec| format!("--node-group-auto-discovery={spec}")).collect()
    }
}

impl fmt::Display for DiscoverySpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut pairs = Vec::new();
        if let Some(namespace) = &self.namespace {
            pairs.push(format!("{NAMESPACE}={namespace}"));
        }
        if let Some(name) = &self.cluster_name {
            pairs.push(format!("{CLUSTER_NAME}={name}"));
        }
        for (key, value) in &self.labels {
            pairs.push(format!("{key}={value}"));
        }
        write!(f, "{DISCOVERER}:{}", pairs.join(","))
    }
}

fn non_empty(text: &str) -> Option<Str> {
    if text.is_empty() { None } else { Some(text.into()) }
}

/// Splits a text that has the separator exactly once.
fn split_in_two(text: &str, separator: char) -> Option<(&str, &str)> {
    text.split_once(separator).filter(|(_, rest)| !rest.contains(separator))
}

/// `namespace` or `clusterName`, if the key looks like a slip for one of the two.
fn resembled_key(key: &str) -> Option<&'static str> {
    let key = key.to_lowercase().replace(['-', '_', '.'], "");
    let is_near = |word: &str| strsim::damerau_levenshtein(&key, word) <= 2;
    if is_near("namespace") || key == "ns" || key == "clusternamespace" {
        Some(NAMESPACE)
    } else if is_near("clustername") || key == "cluster" {
        Some(CLUSTER_NAME)
    } else {
        None
    }
}

fn is_valid_label(key: &str, value: &str) -> bool {
    let is_valid_key = match key.split_once('/') {
        Some((prefix, name)) => is_dns_name(prefix) && is_label_name(name),
        None => is_label_name(key),
    };
    is_valid_key && (value.is_empty() || is_label_name(value))
}

/// Whether a text can be a label's value, or a label's key without its prefix.
fn is_label_name(text: &str) -> bool {
    let is_alphanumeric = |character: char| character.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.chars().all(|character| is_alphanumeric(character) || "-_.".contains(character))
}

/// Whether a text is a DNS subdomain, as the name of a Cluster and the prefix of a label must be.
pub(crate) fn is_dns_name(text: &str) -> bool {
    let is_dns_label = |part: &str| {
        !part.is_empty()
            && part.trim_matches('-') == part
            && part.chars().all(|character| matches!(character, 'a'..='z' | '0'..='9' | '-'))
    };
    text.len() <= 253 && text.split('.').all(is_dns_label)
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
            let parsed = DiscoverySpec::parse(text).map(|spec| spec.to_string());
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
                DiscoverySpec::parse_lossy(text).to_string(),
                "clusterapi:namespace=a,pool=x",
                "{text}"
            );
        }
    }

    #[test]
    fn only_keys_close_to_the_two_special_ones_are_misspellings() {
        for key in ["clustername", "cluster-name", "ClusterName", "clusterNmae", "cluster"] {
            assert_eq!(resembled_key(key), Some(CLUSTER_NAME), "{key}");
        }
        for key in ["Namespace", "namespaces", "ns"] {
            assert_eq!(resembled_key(key), Some(NAMESPACE), "{key}");
        }
        for key in ["cluster-autoscaler", "cluster.x-k8s.io/cluster-name", "name", "cluster-type"] {
            assert_eq!(resembled_key(key), None, "{key}");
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
            let spec =
                DiscoverySpec::parse(&text).unwrap_or_else(|_| DiscoverySpec::parse_lossy(&text));
            assert_eq!(DiscoverySpec::parse(&spec.to_string()), Ok(spec), "{text}");
        }
    }
}
