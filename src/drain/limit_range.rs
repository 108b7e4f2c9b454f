//! What LimitRange admission does to a new pod: its defaults, and its refusals.

use super::snapshot::{Amounts, LimitRange, LimitRangeItem, PodSpec, Resources};
use crate::k8s::Quantity;

/// Gives each container the default requests and limits that it does not set itself.
pub(crate) fn apply_defaults<'a>(ranges: impl Iterator<Item = &'a LimitRange>, spec: &mut PodSpec) {
    for item in
        ranges.flat_map(|range| &range.spec.limits).filter(|item| item.r#type == "Container")
    {
        // The server derives missing defaults when it stores a LimitRange. A manifest lacks them.
        let mut limits = item.default.clone();
        let mut requests = item.default_request.clone();
        limits.default_to(&item.max);
        requests.default_to(&limits);
        requests.default_to(&item.min);
        for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
            container.resources.limits.default_to(&limits);
            container.resources.requests.default_to(&requests);
        }
    }
}

/// Why the range refuses a pod that has its defaults.
pub(crate) fn violation(range: &LimitRange, spec: &PodSpec) -> Option<String> {
    range.spec.limits.iter().find_map(|item| match item.r#type.as_str() {
        "Container" => spec.all_containers().find_map(|container| {
            let Resources { requests, limits } = &container.resources;
            let how =
                out_of_range(item, requests, limits).or_else(|| above_limit(requests, limits))?;
            Some(format!("container {} {how}", container.name))
        }),
        "Pod" => Some(format!("the pod {}", out_of_range(item, &spec.requests(), &spec.limits())?)),
        _ => None,
    })
}

/// How these resources break an item's bounds, as the predicate of a sentence.
fn out_of_range(item: &LimitRangeItem, requests: &Amounts, limits: &Amounts) -> Option<String> {
    for (name, min) in item.min.iter() {
        let least = requests.get(name).min(limits.stated(name).unwrap_or(min));
        if least < min {
            return Some(format!("asks for {least} {name}, and the minimum is {min}"));
        }
    }
    for (name, max) in item.max.iter() {
        let Some(limit) = limits.stated(name) else {
            return Some(format!("has no {name} limit, and the maximum is {max}"));
        };
        let most = limit.max(requests.get(name));
        if most > max {
            return Some(format!("may use {most} {name}, and the maximum is {max}"));
        }
    }
    for (name, ratio) in item.max_limit_request_ratio.iter() {
        let request = requests.get(name);
        let limit = limits.get(name);
        let is_within = request.min(limit) > Quantity::ZERO
            && limit.milli().saturating_mul(1000) <= request.milli().saturating_mul(ratio.milli());
        if !is_within {
            let times = ratio.milli() as f64 / 1000.0;
            return Some(format!("needs a {name} limit of at most {times} times its request"));
        }
    }
    None
}

/// Says which request is above its limit. A default limit below a container's own request makes the
/// pod invalid.
fn above_limit(requests: &Amounts, limits: &Amounts) -> Option<String> {
    let (name, limit) = limits.iter().find(|(name, limit)| requests.get(name) > *limit)?;
    Some(format!("requests {} {name}, above the default limit of {limit}", requests.get(name)))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::drain::snapshot::Spec;

    #[test]
    fn a_pod_gets_the_defaults_and_is_then_held_to_the_range() {
        let asks = |kind: &str, cpu| json!({kind: {"cpu": cpu}});
        for (kind, item, resources, expected) in [
            ("Container", asks("defaultRequest", 2), json!({}), "2"),
            ("Container", asks("max", 3), json!({}), "3"),
            ("Container", asks("min", 1), json!({}), "1"),
            ("Container", asks("defaultRequest", 2), asks("limits", 1), "1"),
            ("Container", asks("defaultRequest", 2), asks("requests", 0), "0"),
            ("Container", asks("max", 1), asks("limits", 2), "may use 2 cpu, and the maximum is 1"),
            ("Container", asks("min", 2), asks("requests", 1), "for 1 cpu, and the minimum is 2"),
            ("Container", asks("default", 1), asks("requests", 2), "above the default limit of 1"),
            ("Container", asks("maxLimitRequestRatio", 2), asks("limits", 4), "4"),
            (
                "Container",
                asks("maxLimitRequestRatio", 2),
                asks("requests", 4),
                "times its request",
            ),
            ("Pod", asks("max", 4), asks("requests", 1), "has no cpu limit, and the maximum is 4"),
            ("PersistentVolumeClaim", asks("max", 1), asks("limits", 2), "2"),
        ] {
            let item = crate::drain::sample::with(item, json!({"type": kind}));
            let range: LimitRange = from_value(json!({"spec": {"limits": [item]}})).unwrap();
            let Spec(mut spec) =
                from_value(json!({"containers": [{"resources": resources}]})).unwrap();
            apply_defaults([&range].into_iter(), &mut spec);
            match violation(&range, &spec) {
                Some(why) => {
                    assert!(expected.len() > 1 && why.ends_with(expected), "{item}: {why}")
                }
                None => assert_eq!(spec.requests().get("cpu").to_string(), expected, "{item}"),
            }
        }
    }
}
