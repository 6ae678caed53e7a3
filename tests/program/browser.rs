//! A headless Chromium, driven over its DevTools pipe. `CHROMIUM` names another program.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::eventually;

/// Is closed when it is dropped.
pub struct Browser {
    child: Child,
    messages: BufReader<ChildStdout>,
    /// The tab's, once there is one.
    session: Option<Value>,
    /// Scripts' exceptions, and what the page's policy has blocked.
    pub faults: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let script = r#"exec "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;
        let flags = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run \
            --disable-background-networking --disable-component-update --disable-sync --hide-scrollbars";
        let mut child = Command::new("sh")
            .args(["-c", script, "sh"])
            .args(flags.split(' '))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            // Its sandbox refuses to start as root.
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let messages = BufReader::new(child.stdout.take().unwrap());
        let mut browser =
            Self { child, messages, session: None, faults: Vec::new(), _profile: profile };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attached = browser
            .call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true}));
        browser.session = Some(attached["sessionId"].clone());
        browser.call("Runtime.enable", json!({}));
        browser.call("Log.enable", json!({}));
        let size = json!({"width": 1200, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        browser.call("Emulation.setDeviceMetricsOverride", size);
        browser.go_to(url);
        browser
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let mut request = json!({"id": 1, "method": method, "params": params});
        self.session.iter().for_each(|session| request["sessionId"] = session.clone());
        write!(self.child.stdin.as_mut().unwrap(), "{request}\0").unwrap();
        loop {
            let mut message = Vec::new();
            self.messages.read_until(0, &mut message).unwrap();
            assert_eq!(message.pop(), Some(0), "Chromium has gone, or is not installed");
            let mut message: Value = serde_json::from_slice(&message).unwrap();
            if message["id"] == 1 {
                return message["result"].take();
            }
            if message["method"] == "Runtime.exceptionThrown"
                || message["params"]["entry"]["source"] == "security"
            {
                self.faults.push(message);
            }
        }
    }

    pub fn go_to(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": url}));
    }

    /// The value of a script, or null if it throws.
    pub fn run(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}))["result"]["value"].take()
    }

    /// Waits until the element that `selector` finds is visible, and has `text` in it.
    #[track_caller]
    pub fn sees(&mut self, selector: &str, text: &str) {
        let script = format!(
            "(one => one.checkVisibility() && one.innerText)(document.querySelector({}))",
            json!(selector)
        );
        let what = format!("{selector} shows {text}");
        eventually(&what, || self.run(&script).as_str().is_some_and(|shown| shown.contains(text)));
    }

    /// Clicks the button in `selector` that says `label`, once there is one.
    #[track_caller]
    pub fn click(&mut self, selector: &str, label: &str) {
        let buttons = json!(format!("{selector} button"));
        let script = format!(
            "[...document.querySelectorAll({buttons})].find(one => one.textContent == {}).click(), true",
            json!(label)
        );
        eventually(&format!("{selector} has {label}"), || self.run(&script) == true);
    }

    /// Types `text` into a field, and sends its form.
    pub fn submit(&mut self, selector: &str, text: &str) {
        self.run(&format!("document.querySelector({}).focus()", json!(selector)));
        self.call("Input.insertText", json!({"text": text}));
        self.run("document.activeElement.form.requestSubmit()");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // It exits once its pipe is closed, which `wait` does first.
        let _ = self.child.wait();
    }
}
