//! Requests to the hub: its address, the token, redirects and retries.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{fs, thread};

use ureq::http::{Method, Request, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::{Outcome, home, proxy, variable};
use crate::Error;

/// A mirror may say nothing while it fetches the file itself.
const LONGEST_SILENCE_SECONDS: u32 = 300;
const LONGEST_CONNECT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;
const MAX_RETRIES: u32 = 4;

/// The hub counts requests in windows of five minutes.
const LONGEST_PAUSE_SECONDS: u64 = 300;

pub type Response = ureq::http::Response<Body>;

pub struct Client {
    agent: Agent,
    endpoint: String,
    token: Option<String>,
    /// This can no longer be upgraded once nobody waits for the answer.
    wanted: Weak<()>,
}

impl Client {
    pub fn new(wanted: Weak<()>) -> Outcome<Self> {
        let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".to_owned());
        let token = variable("HF_TOKEN").or_else(|| {
            let path = variable("HF_TOKEN_PATH").map(PathBuf::from);
            let path = path.or_else(|| Some(home()?.join("token")))?;
            Some(fs::read_to_string(path).ok()?.trim().to_owned()).filter(|it| !it.is_empty())
        });
        if token.as_ref().is_some_and(|token| !token.bytes().all(|it| it.is_ascii_graphic())) {
            return Err("the hub token has a character that no token has".into());
        }
        let silence = variable("HF_HUB_DOWNLOAD_TIMEOUT").map(|it| it.parse::<NonZeroU32>());
        let silence = (silence.transpose())
            .map_err(|_| "HF_HUB_DOWNLOAD_TIMEOUT is not a whole number of seconds above 0")?
            .map_or(LONGEST_SILENCE_SECONDS, NonZeroU32::get);
        #[expect(deprecated, reason = "ring lacks post-quantum algorithms, but is far less C")]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_connect(Some(LONGEST_CONNECT))
            .timeout_per_read(Some(Duration::from_secs(silence.into())))
            .http_status_as_error(false)
            .accept_encoding("identity")
            .max_redirects(0);
        let endpoint = endpoint.trim_end_matches('/').to_owned();
        Ok(Self { agent: config.build().into(), endpoint, token, wanted })
    }

    pub fn check_wanted(&self) -> Outcome<()> {
        Ok(self.wanted.upgrade().map(drop).ok_or(Error::Cancelled)?)
    }

    /// The hub describes a file before it sends a client on to its storage, but after it sends one on
    /// to a renamed model. So only redirects that name no commit are followed.
    pub fn head(&self, path: &str) -> Outcome<Response> {
        self.follow(Method::HEAD, path, None, |answer| header(answer, "x-repo-commit").is_none())
    }

    pub fn get(&self, path: &str, from_byte: u64) -> Outcome<Response> {
        self.follow(Method::GET, path, Some(from_byte), |_| true)
    }

    /// Redirects are followed here, because the proxy and the token depend on each one's host.
    fn follow(
        &self,
        method: Method,
        path: &str,
        from_byte: Option<u64>,
        is_followed: impl Fn(&Response) -> bool,
    ) -> Outcome<Response> {
        let hub = Address::parse(&format!("{}{path}", self.endpoint))?;
        let mut address = hub.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = Request::builder().method(&method).uri(&address.uri);
            if let Some(start) = from_byte {
                request = request.header("range", format!("bytes={start}-"));
            }
            if let Some(token) = self.token.as_ref().filter(|_| address.origin == hub.origin) {
                request = request.header("authorization", format!("Bearer {token}"));
            }
            let (_, host, port) = &address.origin;
            let proxy = proxy::for_host(host, *port)?;
            let request = self.agent.configure_request(request.body(())?).proxy(proxy).build();
            let answer = self.send(&request)?;
            match header(&answer, "location").filter(|_| answer.status().is_redirection()) {
                Some(location) if is_followed(&answer) => address = address.join(location)?,
                _ => return Ok(answer),
            }
        }
        Err("the hub redirects without end".into())
    }

    /// Sends it again while the hub is busy or failing. Of the refusals, only a 404 is returned.
    fn send(&self, request: &Request<()>) -> Outcome<Response> {
        let mut retries = 0;
        loop {
            let answer = self.agent.run(request.clone())?;
            let status = answer.status().as_u16();
            let advice = match status {
                ..=399 | 404 => return Ok(answer),
                429 | 500.. if retries < MAX_RETRIES => {
                    let asked = header(&answer, "retry-after").and_then(|it| it.parse().ok());
                    let asked = asked.max(header(&answer, "ratelimit").and_then(seconds_to_reset));
                    self.pause(asked.unwrap_or(1 << retries).min(LONGEST_PAUSE_SECONDS))?;
                    retries += 1;
                    continue;
                }
                429 | 500.. => format!(" {} times", retries + 1),
                401 | 403 if self.token.is_some() => {
                    ": the name is wrong, or the server's HF_TOKEN gives no access to it".to_owned()
                }
                401 | 403 => ": the name is wrong, or the model is private or gated, and needs \
                              HF_TOKEN in the server's environment"
                    .to_owned(),
                _ => String::new(),
            };
            return Err(format!("the hub answered {status}{advice}").into());
        }
    }

    fn pause(&self, seconds: u64) -> Outcome<()> {
        let end = Instant::now() + Duration::from_secs(seconds);
        while Instant::now() < end {
            self.check_wanted()?;
            thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }
}

pub fn header<'a>(answer: &'a Response, name: &str) -> Option<&'a str> {
    answer.headers().get(name)?.to_str().ok()
}

/// Reads a `RateLimit` header. In `"resolvers";r=0;t=55`, no request remains for 55 seconds. The hub
/// also sends it with quotas that are not used up, and those ask for no pause.
fn seconds_to_reset(header: &str) -> Option<u64> {
    let of_quota = |quota: &str| {
        let number =
            |key| quota.split(';').find_map(|it| it.trim().strip_prefix(key)?.parse::<u64>().ok());
        number("t=").filter(|_| number("r=") == Some(0))
    };
    header.split(',').filter_map(of_quota).max()
}

/// An HTTP or HTTPS URL. No error quotes one, because it may hold a password or a signature.
#[derive(Clone)]
struct Address {
    uri: Uri,
    /// The scheme, the host in lower case, and the port.
    origin: (&'static str, String, u16),
}

impl Address {
    fn parse(url: &str) -> Outcome<Self> {
        let address = url.parse().ok().and_then(|uri: Uri| {
            let (scheme, usual_port) = match uri.scheme_str()? {
                "http" => ("http", 80),
                "https" => ("https", 443),
                _ => return None,
            };
            let origin = (scheme, uri.host()?.to_lowercase(), uri.port_u16().unwrap_or(usual_port));
            Some(Self { uri, origin })
        });
        Ok(address.ok_or("HF_ENDPOINT, or a redirect from it, is not a URL")?)
    }

    /// Resolves the `Location` of a redirect from here.
    fn join(&self, location: &str) -> Outcome<Self> {
        let (scheme, authority) =
            (self.origin.0, self.uri.authority().map_or("", |it| it.as_str()));
        let folder = self.uri.path().rsplit_once('/').map_or("", |(folder, _)| folder);
        let base = match location.split_once('/') {
            Some(("", rest)) if rest.starts_with('/') => format!("{scheme}:"),
            Some(("", _)) => format!("{scheme}://{authority}"),
            Some((start, _)) if start.ends_with(':') => String::new(),
            _ => format!("{scheme}://{authority}{folder}/"),
        };
        Self::parse(&(base + location))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_quota_that_is_used_up_asks_for_a_pause() {
        assert_eq!(seconds_to_reset(r#""api";r=0;t=55"#), Some(55));
        assert_eq!(seconds_to_reset(r#""api"; r=9; t=200, "resolvers"; t=7; r=0"#), Some(7));
        assert_eq!(seconds_to_reset(r#""resolvers";r=2999;t=280"#), None);
        assert_eq!(seconds_to_reset("r=0;t=-1"), None);
    }

    /// These are among the examples of RFC 3986, section 5.4.
    #[test]
    fn a_redirect_may_be_relative() {
        let base = Address::parse("http://a/b/c/d;p?q").unwrap();
        for (location, url) in [
            ("g", "http://a/b/c/g"),
            ("/g", "http://a/g"),
            ("//g", "http://g/"),
            ("https://g/h?y", "https://g/h?y"),
        ] {
            assert_eq!(base.join(location).unwrap().uri.to_string(), url);
        }
    }
}
