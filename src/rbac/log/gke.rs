//! How GKE's audit entries spell a request.

use crate::authz::Permission;

/// The verb ends `method_name`. `resource_name` is
/// `GROUP/VERSION[/namespaces/NS]/RES[/NAME[/SUB]]`, or for a method such as `io.k8s.get`, a path
/// without its first slash.
pub(crate) fn request(method_name: &str, resource_name: &str) -> Option<Permission> {
    let (subject, verb) = method_name.rsplit_once('.')?;
    if subject == "io.k8s" {
        return Some(Permission::on_path(verb, &format!("/{resource_name}")));
    }
    let parts: Vec<&str> = resource_name.split('/').collect();
    let [group, _version, rest @ ..] = parts.as_slice() else { return None };
    let (namespace, rest) = match rest {
        ["namespaces", name] | ["namespaces", name, "status" | "finalize"] => (Some(*name), rest),
        ["namespaces", namespace, rest @ ..] => (Some(*namespace), rest),
        _ => (None, rest),
    };
    let parent = rest.first()?;
    let resource = match rest.get(2) {
        Some(subresource) => format!("{parent}/{subresource}"),
        None => (*parent).to_owned(),
    };
    let permission = Permission::new(verb, if *group == "core" { "" } else { group }, &resource);
    // A namespace that is being created is not yet one to ask in.
    let namespace = if verb == "create" && resource == "namespaces" { None } else { namespace };
    Some(permission.with_namespace(namespace).with_name(rest.get(1).copied()))
}

/// The HTTP status of a refusal, from the gRPC code that GKE logs. It is 0 for any other.
pub(crate) fn http_code(grpc_code: u16) -> u16 {
    const PERMISSION_DENIED: u16 = 7;
    const UNAUTHENTICATED: u16 = 16;
    match grpc_code {
        PERMISSION_DENIED => 403,
        UNAUTHENTICATED => 401,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_request_is_read_from_the_method_and_the_resource_name() {
        for (method, name, expected) in [
            ("io.k8s.core.v1.pods.list", "core/v1/pods", "list pods cluster-wide"),
            ("io.k8s.core.v1.nodes.get", "core/v1/nodes/a", "get nodes \"a\" cluster-wide"),
            (
                "io.k8s.apps.v1.deployments.scale.patch",
                "apps/v1/namespaces/shop/deployments/a/scale",
                "patch deployments.apps/scale \"a\" in namespace shop",
            ),
            (
                "io.k8s.core.v1.namespaces.get",
                "core/v1/namespaces/a",
                "get namespaces \"a\" in namespace a",
            ),
            (
                "io.k8s.core.v1.namespaces.create",
                "core/v1/namespaces/a",
                "create namespaces \"a\" cluster-wide",
            ),
            ("io.k8s.get", "metrics", "get path /metrics"),
        ] {
            assert_eq!(super::request(method, name).unwrap().to_string(), expected);
        }
    }
}
