//! Headless Chromium, through WebDriver.

use std::fs;
use std::process::Command;

use lagtap_e2e::tools::input;
use lagtap_e2e::{Ports, Process, checkout, eventually, scratch_dir};
use serde_json::{Value, json};

use crate::http;
use crate::kubelet::list;

pub const BACKSPACE: char = '\u{e003}';
pub const END: char = '\u{e010}';
pub const ENTER: char = '\u{e007}';
pub const TAB: char = '\u{e004}';

/// Widths, in pixels.
pub const DESKTOP: u32 = 1280;
pub const PHONE: u32 = 390;

pub struct Browser {
    session: String,
    _running: (Process, Ports),
}

impl Browser {
    /// Opens the status page of the lagtap at `admin`.
    pub fn open(admin: &str) -> Self {
        let ports = Ports::reserve(1);
        let mut driver = Command::new("chromedriver");
        driver.arg(format!("--port={}", ports.port(0))).env("TMPDIR", scratch_dir());
        let driver = Process::spawn("chromedriver", &mut driver);
        eventually("chromedriver to be ready", || {
            http::get(&ports.address(0), "/status").is_some()
        });

        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--hide-scrollbars",
        ];
        if rustix::process::geteuid().is_root() {
            args.push("--no-sandbox");
        }
        let session = format!("http://{}/session", ports.address(0));
        let mut browser = Self { session, _running: (driver, ports) };
        let wanted = json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let created = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session += &format!("/{}", created["sessionId"].as_str().unwrap());
        browser.resize(DESKTOP, 600);
        browser.visit(&format!("http://{admin}/"));
        browser
    }

    pub fn visit(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    #[track_caller]
    fn post(&self, route: &str, body: Value) -> Value {
        let request = http::agent().post(format!("{}{route}", self.session));
        let mut answer = request.content_type("application/json").send(body.to_string()).unwrap();
        let mut said: Value = serde_json::from_reader(answer.body_mut().as_reader()).unwrap();
        assert!(answer.status().is_success(), "{route} {body}: {said}");
        said["value"].take()
    }

    fn emulate(&self, what: &str, params: Value) {
        self.post(
            "/goog/cdp/execute",
            json!({"cmd": format!("Emulation.{what}"), "params": params}),
        );
    }

    fn resize(&self, width: u32, height: u64) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.emulate("setDeviceMetricsOverride", size);
    }

    /// `light` or `dark`.
    pub fn prefer(&self, scheme: &str) {
        self.emulate(
            "setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The text of each visible element that matches.
    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let texts = self
            .evaluate(&format!("{all}.filter(e => e.checkVisibility()).map(e => e.textContent)"));
        serde_json::from_value(texts).unwrap()
    }

    pub fn press(&self, keys: impl IntoIterator<Item = char>) {
        let stroke = |key| ["keyDown", "keyUp"].map(|action| json!({"type": action, "value": key}));
        let actions: Vec<_> = keys.into_iter().flat_map(stroke).collect();
        self.post(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": actions}]}),
        );
    }

    /// Exceptions, failed requests and refusals by the content security policy, since the last call.
    pub fn errors(&self) -> Vec<String> {
        let log = self.post("/se/log", json!({"type": "browser"}));
        list(&log).iter().map(|entry| entry["message"].to_string()).collect()
    }

    /// Saves the whole page in `target/deploy/screenshots`. It must fit in this width.
    #[track_caller]
    pub fn screenshot(&self, name: &str, width: u32) {
        self.resize(width, 400);
        self.resize(
            width,
            self.evaluate("document.documentElement.scrollHeight").as_u64().unwrap(),
        );
        let shot =
            self.post("/goog/cdp/execute", json!({"cmd": "Page.captureScreenshot", "params": {}}));
        let encoded = input(shot["data"].as_str().unwrap());
        let png = Command::new("base64").arg("--decode").stdin(encoded).output().unwrap().stdout;
        let dir = checkout().join("target/deploy/screenshots");
        fs::create_dir_all(&dir).unwrap();
        fs::write(dir.join(format!("{name}.png")), png).unwrap();
        assert_eq!(
            self.evaluate("document.documentElement.scrollWidth"),
            width,
            "{name} overflows"
        );
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let seen = || (self.evaluate("document.body.innerText"), self.errors());
            // On another thread, since a second panic in this one would abort every test.
            if let Ok((text, errors)) = std::thread::scope(|scope| scope.spawn(seen).join()) {
                eprintln!("--- the page ---\n{text}\n--- its errors ---\n{}", errors.join("\n"));
            }
        }
    }
}
