//! Downloads, from a stand-in for the hub on this machine.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::{env, fs, thread};

use pg_enn::model::Backbone;
use pg_enn::watch::Unwatched;

use crate::support::{Recorder, assert_refused, in_project, tiny};

/// Serves the fixtures as `test/NAME` to the right token, and never answers for `test/stalled`.
fn serve(listener: TcpListener) {
    let mut stalled = Vec::new();
    for mut stream in listener.incoming().flatten() {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        let path: Vec<&str> = request[0].split([' ', '/']).collect();
        let (model, file) = (path[3], path[6]);
        let allowed = request.iter().any(|line| line.ends_with("Bearer secret"));
        match fs::read(in_project("tests/model/fixtures").join(model).join(file)) {
            _ if model == "stalled" => stalled.push(stream),
            Ok(body) if allowed => {
                let size = body.len();
                let head = format!(
                    "HTTP/1.1 200 OK\r\netag: {size}\r\nx-repo-commit: 1\r\nconnection: close\r\n\
                     content-range: bytes 0-0/{size}\r\ncontent-length: {size}\r\n\r\n"
                );
                stream.write_all(&[head.as_bytes(), &body].concat()).ok();
            }
            _ => drop(stream.write_all(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n")),
        }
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
    assert_eq!(Backbone::from_hub("test/bert", &Unwatched).unwrap().weights, tiny("bert").weights);
    assert_refused(Backbone::from_hub("test/../bert", &Unwatched), "owner/model");
    if offline {
        assert_refused(Backbone::from_hub("test/roberta", &Unwatched), "HF_HUB_OFFLINE");
    } else {
        assert_refused(Backbone::from_hub("test/missing", &Unwatched), "404");
        assert_refused(
            Backbone::from_hub("test/stalled", &Recorder::cancelling_after(0)),
            "cancelled",
        );
    }
}
