//! A headless Chromium, driven through chromedriver on loopback.

use std::fs;
use std::os::unix::fs::MetadataExt;

use safeops_lab::{Cmd, Running, Value, json, wait_for};
use tempfile::TempDir;

/// A headless Chromium that shows one page.
pub(crate) struct Browser {
    session: String,
    folder: TempDir,
    _driver: Running,
}

fn post(url: &str, body: Value) -> Value {
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
    let mut reply = config.build().new_agent().post(url).send(body.to_string()).unwrap();
    let text = reply.body_mut().read_to_string().unwrap();
    assert!(reply.status().is_success(), "{url} {body}: {text}");
    serde_json::from_str::<Value>(&text).unwrap()["value"].take()
}

impl Browser {
    /// Shows the page on a screen of this width.
    pub(crate) fn open(html: &str, width: u32) -> Self {
        let driver = Cmd::new("chromedriver").arg("--port=0").spawn();
        let port = wait_for("chromedriver's port", || {
            let log = driver.stdout();
            Some(log.split_once("successfully on port ")?.1.split_once('.')?.0.to_owned())
        });
        let folder = tempfile::tempdir().unwrap();
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-background-networking",
            "--disable-component-update",
            // No name resolves, so neither the page nor Chromium reaches another host.
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "--no-proxy-server",
        ];
        let is_root = folder.path().metadata().unwrap().uid() == 0;
        flags.extend(is_root.then_some("--no-sandbox"));
        let screen = json!({"deviceMetrics": {"width": width, "height": 800, "touch": false}});
        let capabilities = json!({"capabilities": {"alwaysMatch": {
            "goog:chromeOptions": {"args": flags, "mobileEmulation": screen},
            "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"},
        }}});
        let sessions = format!("http://127.0.0.1:{port}/session");
        let id = post(&sessions, capabilities)["sessionId"].take();
        let session = format!("{sessions}/{}", id.as_str().unwrap());
        let browser = Self { session, folder, _driver: driver };

        // What Chromium's start page logged is not the report's.
        browser.post("url", json!({"url": "about:blank"}));
        browser.requests();
        browser.console();
        let page = browser.folder.path().join("report.html");
        fs::write(&page, html).unwrap();
        browser.post("url", json!({"url": format!("file://{}", page.display())}));
        browser
    }

    fn post(&self, command: &str, body: Value) -> Value {
        post(&format!("{}/{command}", self.session), body)
    }

    fn element(&self, selector: &str) -> String {
        let found = self.post("element", json!({"using": "css selector", "value": selector}));
        let id = found.as_object().unwrap().values().next().unwrap();
        format!("element/{}", id.as_str().unwrap())
    }

    pub(crate) fn click(&self, selector: &str) {
        self.post(&format!("{}/click", self.element(selector)), json!({}));
    }

    pub(crate) fn type_into(&self, selector: &str, text: &str) {
        self.post(&format!("{}/value", self.element(selector)), json!({"text": text}));
    }

    pub(crate) fn evaluate(&self, expression: &str) -> Value {
        self.post("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// What a reader sees of each match that is shown.
    pub(crate) fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let texts = format!("{all}.filter(it => it.checkVisibility()).map(it => it.innerText)");
        serde_json::from_value(self.evaluate(&texts)).unwrap()
    }

    /// The console's messages since the last call.
    pub(crate) fn console(&self) -> Vec<Value> {
        serde_json::from_value(self.post("se/log", json!({"type": "browser"}))).unwrap()
    }

    /// The URL of each request since the last call.
    pub(crate) fn requests(&self) -> Vec<String> {
        let log = self.post("se/log", json!({"type": "performance"}));
        let events = log.as_array().unwrap().iter().map(|entry| {
            serde_json::from_str::<Value>(entry["message"].as_str().unwrap()).unwrap()["message"]
                .take()
        });
        events
            .filter(|event| event["method"] == "Network.requestWillBeSent")
            .map(|event| event["params"]["request"]["url"].as_str().unwrap().to_owned())
            .collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let _ = agent.delete(&self.session).call();
    }
}
