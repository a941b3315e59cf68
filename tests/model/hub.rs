//! Downloads. Each test runs itself again, with the hub's variables pointing at a mock.

use std::net::TcpListener;
use std::{env, fs};

use pg_enn::Result;
use pg_enn::arch::Import;
use pg_enn::arch::bert::Backbone;
use pg_enn::model::exchange::{Export, ImportOptions, Source};
use pg_enn::support::watch::Unwatched;
use serde_json::json;

use crate::mock_hub::{MockHub, uploads};
use crate::support::{Recorder, assert_refused, tiny, tiny_model};

fn weights(name: &str) -> Result<Vec<u8>> {
    Backbone::from_hub(name, &Unwatched).map(|backbone| backbone.weights)
}

#[test]
fn downloads_are_cached_and_then_serve_offline() {
    if uploads().is_none() {
        let hub = MockHub::start();
        hub.rerun_with(&[("HF_HUB_OFFLINE", "0")]);
        hub.rerun_with(&[("HF_HUB_OFFLINE", "1")]);
        let cached = "cache/models--test--bert/snapshots/1/model.safetensors";
        return assert!(hub.home.path().join(cached).exists());
    }
    assert_eq!(weights("test/bert").unwrap(), tiny("bert").weights);
    assert_eq!(weights("test/renamed").unwrap(), tiny("bert").weights);
    if env::var("HF_HUB_OFFLINE").unwrap() == "1" {
        assert_refused(weights("test/distilbert"), "HF_HUB_OFFLINE");
    }
}

#[test]
fn a_failing_hub_is_retried_resumed_or_reported_and_can_be_cancelled() {
    if uploads().is_none() {
        return MockHub::start().rerun_with(&[]);
    }
    assert_refused(weights("test/../bert"), "owner/model");
    assert_refused(weights("test/missing"), "404");
    assert_refused(weights("test/escaping"), "the hub named no ETag");
    assert_refused(weights("test/short"), "the hub gave its size as");
    assert_refused(
        weights("test/failing"),
        "tokenizer_config.json\": the hub answered 500 5 times",
    );
    assert_eq!(weights("test/busy").unwrap(), tiny("bert").weights);
    assert_eq!(weights("test/limited").unwrap(), tiny("bert").weights);
    assert_refused(weights("test/roberta"), "test/roberta/model.safetensors");
    assert_eq!(weights("test/roberta").unwrap(), tiny("roberta").weights);
    assert_refused(Backbone::from_hub("test/stalled", &Recorder::cancelling_after(0)), "cancelled");
}

#[test]
fn a_body_that_falls_silent_is_given_up_and_then_resumed() {
    if uploads().is_none() {
        return MockHub::start().rerun_with(&[("HF_HUB_DOWNLOAD_TIMEOUT", "2")]);
    }
    assert_refused(weights("test/silent"), "model.safetensors\": timeout");
    assert_eq!(weights("test/silent").unwrap(), tiny("bert").weights);
}

#[test]
fn a_proxy_that_is_no_url_is_an_error_that_hides_its_password() {
    if uploads().is_none() {
        return MockHub::start().rerun_with(&[("HTTPS_PROXY", "http://me:my secret@127.0.0.1")]);
    }
    let message = weights("test/bert").unwrap_err().to_string();
    assert!(message.ends_with(": HTTPS_PROXY is not the URL of a proxy"), "{message}");
    assert!(!message.contains("secret"), "{message}");
}

#[test]
fn the_cache_is_where_the_first_variable_that_is_not_empty_says() {
    if uploads().is_some() {
        return assert_eq!(weights("test/bert").unwrap(), tiny("bert").weights);
    }
    for (hf_home, caches, expected) in [
        ("mine", "caches", "mine/hub"),
        ("", "caches", "caches/huggingface/hub"),
        ("", "", ".cache/huggingface/hub"),
    ] {
        let hub = MockHub::start();
        let [hf_home, caches] = [hf_home, caches].map(|folder| match folder {
            "" => String::new(),
            _ => hub.home.path().join(folder).display().to_string(),
        });
        hub.rerun_with(&[("HF_HUB_CACHE", ""), ("HF_HOME", &hf_home), ("XDG_CACHE_HOME", &caches)]);
        assert!(hub.home.path().join(expected).join("models--test--bert").exists(), "{expected}");
    }
}

#[test]
fn a_token_is_trimmed_and_an_empty_one_leaves_the_token_file_in_force() {
    if uploads().is_some() {
        return assert_eq!(weights("test/bert").unwrap(), tiny("bert").weights);
    }
    MockHub::start().rerun_with(&[("HF_TOKEN", "secret\n")]);
    let hub = MockHub::start();
    let folder = hub.home.path().join(".cache/huggingface");
    fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join("token"), "secret\n")).unwrap();
    hub.rerun_with(&[("HF_TOKEN", "")]);
}

#[test]
fn a_refusal_says_what_to_do_and_never_shows_the_token() {
    if uploads().is_none() {
        for (token, advice) in [
            ("", "401: the name is wrong, or the model is private or gated"),
            ("hf_private", "HF_TOKEN gives no access"),
            ("hf_private\nx", "a character that no token has"),
        ] {
            MockHub::start().rerun_with(&[("HF_TOKEN", token), ("ADVICE", advice)]);
        }
        return;
    }
    let message = weights("test/bert").unwrap_err().to_string();
    assert!(message.contains(&env::var("ADVICE").unwrap()), "{message}");
    assert!(!message.contains("hf_private"), "{message}");
}

#[test]
fn the_proxy_is_used_unless_it_is_empty_or_no_proxy_names_the_host() {
    if uploads().is_some() {
        return assert_eq!(weights("test/bert").is_ok(), env::var("ROUTE").unwrap() == "direct");
    }
    // This proxy hangs up on everyone.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    for (proxy, hosts, route) in [
        (&*proxy, "localhost, 127.0.0.1", "direct"),
        (&*proxy, "127.0.0.0/8", "direct"),
        (&*proxy, "localhost", "proxy"),
        (&*proxy, "", "proxy"),
        ("", "", "direct"),
    ] {
        let variables =
            [("ALL_PROXY", ""), ("HTTP_PROXY", proxy), ("NO_PROXY", hosts), ("ROUTE", route)];
        MockHub::start().rerun_with(&variables);
    }
}

#[test]
fn an_export_that_is_imported_by_its_hub_name_keeps_its_calibration() {
    let Some(uploads) = uploads() else { return MockHub::start().rerun_with(&[]) };
    let model = tiny_model(json!({"epochs": 1}));
    let (manifest, files) = (model.manifest.clone(), model.files.clone());
    Export::of(model).unwrap().write(&uploads.join("exported"), &Unwatched).unwrap();
    let import = Import::read(&Source::Hub("test/exported".into()), None, &Unwatched).unwrap();
    let imported = import.convert(&ImportOptions::default(), &|| Ok(())).unwrap();
    assert!(imported.manifest == manifest && imported.files == files);
}
