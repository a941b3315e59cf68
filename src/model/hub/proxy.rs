//! The proxy for each host.
//!
//! ureq's own reading of the variables does not serve. It goes around a proxy whose URL it cannot parse.
//! Its `NO_PROXY` knows no networks, no ports and no subdomains of a bare name, all of which curl's users
//! write.

use std::net::Ipv4Addr;

use ureq::Proxy;

use super::{Outcome, variable};

const VARIABLES: [&str; 6] =
    ["ALL_PROXY", "all_proxy", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];

pub fn for_host(host: &str, port: u16) -> Outcome<Option<Proxy>> {
    let first = VARIABLES.into_iter().find_map(|name| Some((name, variable(name)?)));
    let Some((name, url)) = first.filter(|_| !is_bypassed(host, port)) else { return Ok(None) };
    // The error leaves the URL out, because it may hold a password.
    Ok(Some(Proxy::new(&url).map_err(|_| format!("{name} is not the URL of a proxy"))?))
}

fn is_bypassed(host: &str, port: u16) -> bool {
    let list = variable("no_proxy").or_else(|| variable("NO_PROXY")).unwrap_or_default();
    list.split(',').any(|entry| covers(&entry.trim().to_lowercase(), host, port))
}

/// An entry is `*`, a network, or a host with its subdomains and perhaps a port.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    if let Some((network, bits)) = entry.split_once('/') {
        let (Ok(network), Ok(host), Ok(bits)) =
            (network.parse::<Ipv4Addr>(), host.parse::<Ipv4Addr>(), bits.parse())
        else {
            return false;
        };
        return (network.to_bits() ^ host.to_bits()).leading_zeros() >= bits;
    }
    let name = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry);
    let name = name.trim_start_matches(['*', '.']).trim_matches(['[', ']']);
    entry == "*" || host.trim_matches(['[', ']']) == name || host.ends_with(&format!(".{name}"))
}

#[cfg(test)]
mod tests {
    use super::covers;

    #[test]
    fn an_entry_covers_its_host_its_subdomains_and_its_network() {
        for entry in ["*", "example.org", ".example.org", "hub.example.org", "example.org:443"] {
            assert!(covers(entry, "hub.example.org", 443), "{entry}");
        }
        for entry in ["", "ample.org", "example.org:80", "10.0.0.0/8"] {
            assert!(!covers(entry, "hub.example.org", 443), "{entry}");
        }
        assert!(covers("10.0.0.0/8", "10.1.2.3", 80) && !covers("10.0.0.0/8", "11.1.2.3", 80));
        assert!(covers("::1", "[::1]", 80));
    }
}
