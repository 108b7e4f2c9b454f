//! What container images say about a pod and a node. The names of images are not kept, since they
//! would stop pods from sharing a spec.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use serde::Deserialize;

/// Software whose pods a drain must treat with more care than their manifests ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Software {
    Etcd,
    ZooKeeper,
    NodeAutoscaler,
    NfsServer,
    /// Software that elects by majority in most set-ups. Fixes assume a quorum, and checks do not.
    OtherQuorum,
    /// Software whose pods each keep data of their own, even without a claim. No fix adds a
    /// replica.
    DataStore,
}

const OTHER_QUORUMS: [&str; 22] = [
    "vault",
    "vault-enterprise",
    "openbao",
    "consul",
    "consul-enterprise",
    "rabbitmq",
    "nats",
    "mongo",
    "mongodb",
    "mongodb-community-server",
    "mongodb-enterprise-server",
    "cockroach",
    "kafka",
    "elasticsearch",
    "opensearch",
    "redpanda",
    "minio",
    "galera",
    "xtradb-cluster",
    "redis-sentinel",
    "valkey-sentinel",
    "clickhouse-keeper",
];

const DATA_STORES: [&str; 16] = [
    "redis",
    "valkey",
    "memcached",
    "postgres",
    "postgresql",
    "postgis",
    "mysql",
    "mariadb",
    "mssql/server",
    "cassandra",
    "couchdb",
    "clickhouse-server",
    "influxdb",
    "neo4j",
    "mosquitto",
    "jenkins",
];

/// How software is recognised: by the end of its image's repository, or by all of these ports.
const SOFTWARE: [(Software, &[&str], &[i32]); 11] = [
    (Software::Etcd, &["etcd"], &[2380]),
    (Software::ZooKeeper, &["zookeeper"], &[2888, 3888]),
    (Software::NodeAutoscaler, &["cluster-autoscaler", "karpenter/controller", "karpenter"], &[]),
    (Software::NfsServer, &["nfs-server"], &[2049]),
    (Software::OtherQuorum, &OTHER_QUORUMS, &[8200, 8201]),
    // Consul, Galera and Redis Sentinel.
    (Software::OtherQuorum, &[], &[8300, 8301]),
    (Software::OtherQuorum, &[], &[4567, 4568]),
    (Software::OtherQuorum, &[], &[26379]),
    // Redis, PostgreSQL and MySQL.
    (Software::DataStore, &DATA_STORES, &[6379]),
    (Software::DataStore, &[], &[5432]),
    (Software::DataStore, &[], &[3306]),
];

/// The images that a node says it has, as hashes of their names.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Vec<WireImage>")]
pub struct NodeImages {
    hashes: Box<[u64]>,
    is_complete: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireImage {
    names: Vec<String>,
}

/// By default the kubelet reports only this many images, the largest.
const REPORTED_IMAGES: usize = 50;

impl Software {
    /// The software that a container runs, going by its image and its container ports.
    pub fn of(image: &str, ports: impl Iterator<Item = i32> + Clone) -> Option<Self> {
        let (repository, _) = split_tag(image);
        let is_named = |name: &&str| {
            let before = repository.strip_suffix(*name);
            before.is_some_and(|before| before.is_empty() || before.ends_with(['/', '-']))
        };
        let has_port = |wanted: &i32| ports.clone().any(|port| port == *wanted);
        let found = SOFTWARE.iter().find(|(_, names, peer_ports)| {
            names.iter().any(is_named)
                || (!peer_ports.is_empty() && peer_ports.iter().all(has_port))
        });
        found.map(|(software, ..)| *software)
    }
}

impl NodeImages {
    /// Whether the node has the image. `None` if the image is not listed and the list may be cut
    /// short.
    pub fn contains(&self, image: &str) -> Option<bool> {
        let is_listed = self.hashes.contains(&hash(image));
        if is_listed || self.is_complete { Some(is_listed) } else { None }
    }
}

impl From<Vec<WireImage>> for NodeImages {
    fn from(images: Vec<WireImage>) -> Self {
        Self {
            hashes: images.iter().flat_map(|image| &image.names).map(|name| hash(name)).collect(),
            is_complete: (1..REPORTED_IMAGES).contains(&images.len()),
        }
    }
}

/// Splits an image into its repository, and its digest or else its tag.
fn split_tag(image: &str) -> (&str, &str) {
    let (name, digest) = match image.split_once('@') {
        Some((name, digest)) => (name, Some(digest)),
        None => (image, None),
    };
    // A colon before a slash belongs to the registry's port.
    let tagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (repository, tag) = tagged.unwrap_or((name, "latest"));
    (repository, digest.unwrap_or(tag))
}

/// Hashes an image's name without a default registry, since a runtime reports `web` as
/// `docker.io/library/web`.
fn hash(image: &str) -> u64 {
    let (mut repository, version) = split_tag(image);
    for prefix in ["docker.io/", "library/", "localhost/"] {
        repository = repository.strip_prefix(prefix).unwrap_or(repository);
    }
    FxBuildHasher.hash_one((repository, version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn software_is_known_by_its_image_or_its_peer_ports() {
        for (image, ports, expected) in [
            ("etcd", &[][..], Some(Software::Etcd)),
            ("example.com:5000/mirrored-coreos-etcd:v3.5@sha256:1", &[], Some(Software::Etcd)),
            ("example.com/etcd-operator:1", &[], None),
            ("example.com/etcd/backup:1", &[2379], None),
            ("example.com/store:1", &[2379, 2380], Some(Software::Etcd)),
            ("example.com/kafka:1", &[2888, 3888], Some(Software::ZooKeeper)),
            ("example.com/web:1", &[2888], None),
            ("hashicorp/vault-enterprise:1", &[], Some(Software::OtherQuorum)),
            ("mariadb:11", &[3306, 4567, 4568], Some(Software::OtherQuorum)),
            ("mariadb:11", &[], Some(Software::DataStore)),
            ("example.com/orders-db:1", &[5432], Some(Software::DataStore)),
            ("example.com/redis-exporter:1", &[9121], None),
            ("example.com/karpenter/controller:1", &[], Some(Software::NodeAutoscaler)),
        ] {
            assert_eq!(Software::of(image, ports.iter().copied()), expected, "{image}");
        }
    }

    #[test]
    fn a_node_lacks_an_image_only_if_it_lists_all_that_it_has() {
        let listing = |count: usize| {
            let name = |number| format!("docker.io/library/app{number}:latest");
            let images = (0..count).map(|number| WireImage { names: vec![name(number)] });
            NodeImages::from(images.collect::<Vec<_>>())
        };
        assert_eq!(listing(2).contains("app1"), Some(true));
        assert_eq!(listing(2).contains("app1:dev"), Some(false));
        assert_eq!(listing(50).contains("app1:dev"), None);
        assert_eq!(listing(0).contains("app1"), None);
    }
}
