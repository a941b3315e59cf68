//! Downloads, from a stand-in for the hub on this machine.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::{env, fs, thread};

use pg_enn::model::Backbone;
use pg_enn::watch::Unwatched;

use crate::support::{Recorder, assert_refused, in_project, tiny};

/// Serves the fixtures as `test/NAME` to the right token. Like a mirror, it names a revision only to
/// a HEAD. `test/renamed` leads to `test/bert`, and `test/stalled` never answers. `test/roberta`
/// breaks off halfway through its weights, and will only send the rest.
fn serve(listener: TcpListener) {
    let mut stalled = Vec::new();
    for mut stream in listener.incoming().flatten() {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        let path: Vec<&str> = request[0].split([' ', '/']).collect();
        let (method, model, file) = (path[0], path[3], path[6]);
        let allowed = request.iter().any(|line| line.ends_with("Bearer secret"));
        let range = request.iter().find_map(|line| line.strip_prefix("range: bytes="));
        let start = range.map_or(0, |range| range.trim_end_matches('-').parse().unwrap());
        let whole = fs::read(in_project("tests/model/fixtures").join(model).join(file));
        let (head, body) = match (model, whole.as_deref()) {
            ("stalled", _) => {
                stalled.push(stream);
                continue;
            }
            ("renamed", _) => {
                (format!("302 Found\r\nlocation: /test/bert/resolve/main/{file}"), &[][..])
            }
            ("escaping", _) => {
                ("200 OK\r\netag: ../../out\r\nx-repo-commit: 1".to_owned(), &[][..])
            }
            (_, Ok(whole)) if allowed && method == "HEAD" => {
                (format!("200 OK\r\netag: \"{}\"\r\nx-repo-commit: 1", whole.len()), &[][..])
            }
            (_, Ok(whole)) if allowed => {
                let breaks = (model, file, start) == ("roberta", "model.safetensors", 0);
                let end = if breaks { whole.len() / 2 } else { whole.len() };
                let length = whole.len() - start;
                (format!("206 Partial Content\r\ncontent-length: {length}"), &whole[start..end])
            }
            _ => ("404 Not Found".to_owned(), &[][..]),
        };
        let head = format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n");
        stream.write_all(&[head.as_bytes(), body].concat()).ok();
    }
}

/// The variables are the process's, so the test runs itself again with them set.
#[test]
fn downloads_follow_the_hubs_variables_and_can_be_cancelled() {
    if env::var("HF_TOKEN").is_ok_and(|token| token == "secret") {
        return download(env::var("HF_HUB_OFFLINE").unwrap() == "1");
    }
    let (listener, cache) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(|| serve(listener));
    for offline in ["0", "1"] {
        let run = Command::new(env::current_exe().unwrap())
            .arg("downloads_follow_the_hubs_variables")
            .env_clear()
            .envs([
                ("HF_ENDPOINT", &*endpoint),
                ("HF_TOKEN", "secret"),
                ("HF_HUB_OFFLINE", offline),
            ])
            .envs([("HF_HUB_CACHE", cache.path()), ("HOME", cache.path())])
            .output()
            .unwrap();
        assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stdout));
    }
    assert!(cache.path().join("models--test--bert/snapshots/1/model.safetensors").exists());
}

fn download(offline: bool) {
    let weights = |name| Backbone::from_hub(name, &Unwatched).map(|backbone| backbone.weights);
    assert_eq!(weights("test/bert").unwrap(), tiny("bert").weights);
    assert_eq!(weights("test/renamed").unwrap(), tiny("bert").weights);
    assert_refused(weights("test/../bert"), "owner/model");
    if offline {
        assert_refused(weights("test/distilbert"), "HF_HUB_OFFLINE");
    } else {
        assert_refused(weights("test/missing"), "404");
        assert_refused(weights("test/escaping"), "the hub named no ETag");
        assert_refused(weights("test/roberta"), "test/roberta/model.safetensors");
        assert_eq!(weights("test/roberta").unwrap(), tiny("roberta").weights);
        assert_refused(
            Backbone::from_hub("test/stalled", &Recorder::cancelling_after(0)),
            "cancelled",
        );
    }
}
