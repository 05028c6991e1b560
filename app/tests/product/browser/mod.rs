//! The pages in headless Chromium.

mod explore;
mod live;
mod looks;

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::harness::{Running, Scratch, have_program, list, signal, wait_for};

struct Browser {
    client: Client,
    runtime: Runtime,
    driver: Running,
    /// The driver's URL for this session.
    session: String,
    _profile: Scratch,
}

/// A chromedriver and its port, unless it exits first.
fn listening_driver() -> Option<(Running, String)> {
    let mut command = Command::new("chromedriver");
    command.arg("--port=0").process_group(0).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut driver = Running(command.spawn().unwrap());
    let lines = BufReader::new(driver.0.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    let port = lines
        .inspect(|line| println!("{line}"))
        .find_map(|line| Some(line.split_once("successfully on port ")?.1.replace('.', "")))?;
    Some((driver, port))
}

impl Browser {
    /// Starts the Chromium that the chromedriver on PATH finds.
    fn start() -> Option<Self> {
        have_program("chromedriver").then_some(())?;
        // It takes a free IPv6 port, and exits if another test has the IPv4 port of that number.
        let (driver, port) = (0..20).find_map(|_| listening_driver()).expect("it never listened");

        let profile = Scratch::new();
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage";
        let mut args: Vec<String> = flags.split(' ').map(str::to_owned).collect();
        args.push(format!("--user-data-dir={}", profile.path("profile").display()));
        // Chromium will not start as root with its sandbox on.
        if profile.path("").metadata().unwrap().uid() == 0 {
            args.push("--no-sandbox".to_owned());
        }
        let runtime = Runtime::new().unwrap();
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(
            [("goog:chromeOptions".to_owned(), json!({ "args": args }))].into_iter().collect(),
        );
        let client =
            runtime.block_on(builder.connect(&format!("http://127.0.0.1:{port}"))).unwrap();
        let id = runtime.block_on(client.session_id()).unwrap().unwrap();
        let session = format!("http://127.0.0.1:{port}/session/{id}");
        let browser = Self { client, runtime, driver, session, _profile: profile };
        browser.resize(1920, 1080);
        Some(browser)
    }

    /// Asks for something that only Chromium's driver has.
    fn extension(&self, path: &str, body: Value) -> Value {
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let mut answer =
            agent.post(format!("{}/{path}", self.session)).send(body.to_string()).unwrap();
        serde_json::from_reader::<_, Value>(answer.body_mut().as_reader()).unwrap()["value"].take()
    }

    fn devtools(&self, command: &str, params: Value) -> Value {
        self.extension("goog/cdp/execute", json!({ "cmd": command, "params": params }))
    }

    fn resize(&self, width: u32, height: u32) {
        let size =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", size);
    }

    /// The console's warnings and errors since this was last asked, breaches of the policy among them.
    fn complaints(&self) -> String {
        let log = self.extension("se/log", json!({ "type": "browser" }));
        list(&log).iter().map(|it| format!("{}\n", it["message"])).collect()
    }

    fn open(&self, url: &str) {
        self.runtime.block_on(self.client.goto(url)).unwrap();
    }

    fn click(&self, selector: &str) {
        let click = async { self.client.find(Locator::Css(selector)).await?.click().await };
        self.runtime.block_on(click).unwrap();
    }

    fn type_into(&self, selector: &str, keys: &str) {
        let send = async { self.client.find(Locator::Css(selector)).await?.send_keys(keys).await };
        self.runtime.block_on(send).unwrap();
    }

    /// The text of each element that matches.
    fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({selector:?})].map(it => it.textContent)");
        serde_json::from_value(self.evaluate(&all)).unwrap()
    }

    fn wait_for_text(&self, selector: &str, text: &str) {
        wait_for(text, || self.texts(selector).iter().any(|it| it.contains(text)).then_some(()));
    }

    /// Has the page refresh now, as it does when its tab comes to the front.
    fn hurry(&self) {
        self.evaluate("document.dispatchEvent(new Event('visibilitychange'))");
    }

    fn evaluate(&self, expression: &str) -> Value {
        self.runtime
            .block_on(self.client.execute(&format!("return {expression}"), Vec::new()))
            .unwrap()
    }

    fn wait_until(&self, condition: &str) {
        wait_for(condition, || (self.evaluate(condition) == true).then_some(()));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.runtime.block_on(self.client.clone().close());
        signal("KILL", &format!("-{}", self.driver.0.id()));
    }
}
