//! Requests to the hub: its address, the token, redirects and retries.

use std::error::Error as _;
use std::path::PathBuf;
use std::sync::Weak;
use std::time::{Duration, Instant};
use std::{fs, thread};

use hf_hub::Cache;
use ureq::{AgentBuilder, OrAnyStatus, RequestUrl, Response};

use super::{Outcome, proxy, variable};
use crate::Error;

/// A mirror may say nothing while it fetches the file itself.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);
const MAX_REDIRECTS: usize = 5;
const MAX_RETRIES: u32 = 4;
const LONGEST_PAUSE_SECONDS: u64 = 60;

pub struct Client {
    endpoint: String,
    token: Option<String>,
    /// This can no longer be upgraded once nobody waits for the answer.
    wanted: Weak<()>,
}

impl Client {
    pub fn new(wanted: Weak<()>) -> Outcome<Self> {
        let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".to_owned());
        let token = variable("HF_TOKEN").or_else(|| {
            let path = variable("HF_TOKEN_PATH")
                .map_or_else(|| Cache::from_env().token_path(), PathBuf::from);
            Some(fs::read_to_string(path).ok()?.trim().to_owned()).filter(|it| !it.is_empty())
        });
        // ureq would quote such a header in its error.
        if token.as_ref().is_some_and(|token| !token.bytes().all(|it| it.is_ascii_graphic())) {
            return Err("the hub token has a character that no token has".into());
        }
        Ok(Self { endpoint: endpoint.trim_end_matches('/').to_owned(), token, wanted })
    }

    pub fn check_wanted(&self) -> Outcome<()> {
        Ok(self.wanted.upgrade().map(drop).ok_or(Error::Cancelled)?)
    }

    /// The hub describes a file before it sends a client on to its storage, but after it sends one on
    /// to a renamed model. So only redirects that name no commit are followed.
    pub fn head(&self, path: &str) -> Outcome<Response> {
        self.follow("HEAD", path, None, |answer| !answer.has("x-repo-commit"))
    }

    pub fn get(&self, path: &str, from_byte: u64) -> Outcome<Response> {
        self.follow("GET", path, Some(from_byte), |_| true)
    }

    /// Redirects are followed here, because the proxy and the token depend on each one's host.
    fn follow(
        &self,
        method: &str,
        path: &str,
        from_byte: Option<u64>,
        is_followed: impl Fn(&Response) -> bool,
    ) -> Outcome<Response> {
        let hub = parse(&format!("{}{path}", self.endpoint))?;
        let mut url = parse(hub.as_url().as_str())?;
        for _ in 0..=MAX_REDIRECTS {
            let port = url.as_url().port_or_known_default().unwrap_or_default();
            let agent = AgentBuilder::new()
                .try_proxy_from_env(!proxy::is_bypassed(url.host(), port))
                .timeout_read(LONGEST_SILENCE)
                .redirects(0);
            let mut request =
                agent.build().request_url(method, url.as_url()).set("accept-encoding", "identity");
            if let Some(start) = from_byte {
                request = request.set("range", &format!("bytes={start}-"));
            }
            let is_hub = url.as_url().origin() == hub.as_url().origin();
            if let Some(token) = self.token.as_ref().filter(|_| is_hub) {
                request = request.set("authorization", &format!("Bearer {token}"));
            }
            let answer = self.send(&request)?;
            match answer.header("location").filter(|_| answer.status() / 100 == 3) {
                Some(to) if is_followed(&answer) => url = parse(url.as_url().join(to)?.as_str())?,
                _ => return Ok(answer),
            }
        }
        Err("the hub redirects without end".into())
    }

    /// Sends it again while the hub is busy or failing. Of the refusals, only a 404 is returned.
    fn send(&self, request: &ureq::Request) -> Outcome<Response> {
        let mut retries = 0;
        loop {
            let answer = request.clone().call().or_any_status().map_err(|it| describe(&it))?;
            let status = answer.status();
            let advice = match status {
                ..=399 | 404 => return Ok(answer),
                429 | 500.. if retries < MAX_RETRIES => {
                    let asked = answer.header("retry-after").and_then(|it| it.parse().ok());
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

fn parse(url: &str) -> Outcome<RequestUrl> {
    let parsed = AgentBuilder::new().try_proxy_from_env(false).build().get(url).request_url();
    Ok(parsed.map_err(|_| "HF_ENDPOINT, or a redirect from it, is not a URL")?)
}

/// The URL is left out, because it may hold a password or a signature.
fn describe(failure: &ureq::Transport) -> String {
    let details = [failure.message().map(str::to_owned), failure.source().map(|it| it.to_string())];
    details.iter().flatten().fold(failure.kind().to_string(), |all, next| format!("{all}: {next}"))
}
