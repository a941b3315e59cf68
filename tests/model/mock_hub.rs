//! A stand-in for the Hugging Face hub, on a loopback port of this process.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{env, fs, thread};

use crate::support::in_project;

/// Names the folder whose subfolders are served as `test/NAME`, beside the fixtures.
const UPLOADS: &str = "MOCK_HUB_UPLOADS";

pub struct MockHub {
    endpoint: String,
    /// The client's home folder, and the parent of its cache and of the uploads.
    pub home: tempfile::TempDir,
}

impl MockHub {
    pub fn start() -> Self {
        let (listener, home) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let uploads = home.path().join("uploads");
        fs::create_dir(&uploads).unwrap();
        thread::spawn(move || serve(&listener, &uploads));
        Self { endpoint, home }
    }

    /// The variables belong to the process, so the calling test runs itself again with them set.
    pub fn rerun_with(&self, variables: &[(&str, &str)]) {
        let home = self.home.path();
        let run = Command::new(env::current_exe().unwrap())
            .args(["--exact", thread::current().name().unwrap()])
            .env_clear()
            .envs([("HF_ENDPOINT", &*self.endpoint), ("HF_TOKEN", "secret")])
            .envs([("HF_HUB_CACHE", home.join("cache")), (UPLOADS, home.join("uploads"))])
            .env("HOME", home)
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        let output = String::from_utf8_lossy(&run.stdout);
        assert!(output.contains("ok. 1 passed"), "with {variables:?}: {output}");
    }
}

/// In a test that was run again, the folder in which it can publish models.
pub fn uploads() -> Option<PathBuf> {
    env::var_os(UPLOADS).map(PathBuf::from)
}

/// Like a mirror, it names the commit only to a HEAD, and its files are only to be had by that
/// commit. Some models misbehave as their names say.
fn serve(listener: &TcpListener, uploads: &Path) {
    let (mut stalled, mut busy_answers) = (Vec::new(), 0);
    let mut first_limited = None;
    for mut stream in listener.incoming().flatten() {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        let (method, path) = request[0].trim_end_matches(" HTTP/1.1").split_once(' ').unwrap();
        let [_, _, model, _, revision, file] = path.splitn(6, '/').collect::<Vec<_>>()[..] else {
            panic!("{path}")
        };
        let allowed = request.iter().any(|line| line.ends_with("Bearer secret"));
        let range = request.iter().find_map(|line| line.strip_prefix("range: bytes="));
        let start = range.map_or(0, |range| range.trim_end_matches('-').parse().unwrap());
        let fixtures = in_project("tests/model/fixtures");
        let folders = [uploads.join(model), fixtures.join(model), fixtures.join("bert")];
        let folder = folders.iter().find(|folder| folder.exists()).unwrap();
        let whole = fs::read(folder.join(file)).ok().filter(|_| model != "missing");
        let empty = |head: &str| (head.to_owned(), &[][..]);
        let (head, body) = match (model, whole.as_deref()) {
            ("stalled", _) => {
                stalled.push(stream);
                continue;
            }
            _ if !allowed => empty("401 Unauthorized"),
            ("renamed", _) => {
                empty(&format!("302 Found\r\nlocation: /test/bert/resolve/{revision}/{file}"))
            }
            ("escaping", _) => empty("200 OK\r\netag: ../../out\r\nx-repo-commit: 1"),
            ("busy", _) if busy_answers < 3 => {
                busy_answers += 1;
                empty(&format!("{} Busy\r\nretry-after: 0", [429, 503][busy_answers % 2]))
            }
            // Retries that ignore the quota come at once, and are used up before it is restored.
            ("limited", _)
                if first_limited.get_or_insert_with(Instant::now).elapsed().as_secs() < 1 =>
            {
                empty("429 Too Many Requests\r\nretry-after: 0\r\nratelimit: \"resolvers\";r=0;t=1")
            }
            ("failing", _) if file == "tokenizer_config.json" => {
                empty("500 Internal Server Error\r\nretry-after: 0")
            }
            (_, Some(whole)) if method == "HEAD" => {
                let (size, etag) = (whole.len(), crc32fast::hash(whole));
                empty(&format!(
                    "200 OK\r\netag: \"{etag}\"\r\nx-repo-commit: 1\r\ncontent-length: {size}"
                ))
            }
            ("silent", Some(whole)) if file == "model.safetensors" && start == 0 => {
                stalled.push(stream.try_clone().unwrap());
                (format!("200 OK\r\ncontent-length: {}", whole.len()), &whole[..100])
            }
            ("short", Some(whole)) => ("200 OK".to_owned(), &whole[1..]),
            (_, Some(whole)) if revision == "1" => {
                // This one breaks off halfway through its weights, and will only send the rest.
                let breaks = (model, file, start) == ("roberta", "model.safetensors", 0);
                let end = if breaks { whole.len() / 2 } else { whole.len() };
                let length = whole.len() - start;
                (format!("206 Partial Content\r\ncontent-length: {length}"), &whole[start..end])
            }
            _ => empty("404 Not Found"),
        };
        let head = format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n");
        stream.write_all(&[head.as_bytes(), body].concat()).ok();
    }
}
