//! Which proxy a request goes through, by the rules of Go's `httpproxy` package.

use std::net::IpAddr;

use http::uri::{Scheme, Uri};
use ipnet::IpNet;

use super::ConnectError;
use super::address::{host, is_loopback, with_scheme};

/// The proxy for a server. That of the kubeconfig wins over the environment, which `variable` reads.
pub(super) fn choose(
    from_kubeconfig: Option<String>,
    server: &Uri,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>, ConnectError> {
    let either_case = |name: &str| {
        let values = [variable(name), variable(&name.to_lowercase())];
        values.into_iter().flatten().find(|value| !value.is_empty())
    };
    let is_tls = server.scheme() == Some(&Scheme::HTTPS);
    let port = server.port_u16().unwrap_or(if is_tls { 443 } else { 80 });
    let host = host(server);
    let no_proxy = either_case("NO_PROXY").unwrap_or_default();
    let is_exempt = is_loopback(server)
        || no_proxy.split(',').any(|entry| covers(&entry.trim().to_lowercase(), &host, port));
    let from_environment = if is_exempt {
        None
    } else {
        either_case(if is_tls { "HTTPS_PROXY" } else { "HTTP_PROXY" })
    };
    let Some(proxy) = from_kubeconfig.or(from_environment) else { return Ok(None) };
    with_scheme("http", &proxy)
        .filter(|proxy| matches!(proxy.scheme_str(), Some("http" | "https" | "socks5" | "socks5h")))
        .map(Some)
        .ok_or(ConnectError::Proxy)
}

/// Whether one entry of `NO_PROXY` names the server. One that means nothing names none.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let name = match entry.rsplit_once(':') {
        // The colons of a bare IPv6 address set off no port.
        Some(_) if entry.parse::<IpAddr>().is_ok() => entry,
        Some((name, listed_port)) if listed_port.is_empty() || listed_port == port.to_string() => {
            name
        }
        Some(_) => return false,
        None => entry,
    };
    if address.is_some() {
        return name.trim_matches(['[', ']']).parse().ok() == address;
    }
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(domain) => host.ends_with(&format!(".{domain}")),
        None => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(own: Option<&str>, server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| Some(variables.iter().find(|(key, _)| *key == name)?.1.into());
        let proxy = choose(own.map(Into::into), &server.parse().unwrap(), variable).unwrap();
        proxy.map(|proxy| proxy.to_string())
    }

    #[test]
    fn the_kubeconfig_comes_first_and_then_the_variable_of_the_scheme() {
        let variables = [("HTTPS_PROXY", ""), ("https_proxy", "tls:1"), ("HTTP_PROXY", "plain")];
        for (own, server, expected) in [
            (None, "https://api.test", Some("http://tls:1/")),
            (None, "http://api.test", Some("http://plain/")),
            (None, "https://127.0.0.1:6443", None),
            (None, "https://[::1]:6443", None),
            (None, "https://localhost", None),
            (Some("socks5://own.test"), "https://localhost", Some("socks5://own.test/")),
        ] {
            assert_eq!(chosen(own, server, &variables).as_deref(), expected, "{server}");
        }
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, exempting, others) in [
            (
                "https://API.lab.test",
                "*|lab.test|.lab.test|*.lab.test|x, Api.LAB.test ,|lab.test:443|a/b,[,test",
                "|,other.test|b.test|.api.lab.test|*lab.test|lab.test:6443|:443|10.0.0.0/8|.",
            ),
            (
                "https://10.1.2.3:6443",
                "10.1.2.3|10.1.2.3:6443|10.9.9.9/8",
                "10.1.2.3:443|2.3|11.0.0.0/8",
            ),
            ("https://[fd00::1]:6443", "fd00:0::1|[fd00::1]:6443|fd00::/8", "fd00::2|[fd00::1]:1"),
        ] {
            let is_direct =
                |list| chosen(None, server, &[("HTTPS_PROXY", "p"), ("no_proxy", list)]).is_none();
            for list in exempting.split('|') {
                assert!(is_direct(list), "{server} {list}");
            }
            for list in others.split('|') {
                assert!(!is_direct(list), "{server} {list}");
            }
        }
    }
}
