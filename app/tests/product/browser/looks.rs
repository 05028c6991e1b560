//! Every page, in both themes and at both widths.

use congruence_schema::{Backend, Cause, Confidence, Variant, Verdict};
use serde_json::{Value, json};

use super::Browser;
use super::explore::broken_lab;
use crate::fleet::{FORWARD, SHORT, string};
use crate::harness::{Scratch, Server, have, list};
use crate::planted::sums;

/// As many ops as have a row each, with those of the status file among them.
pub(super) const A_SCREENFUL: &str = "abs neg exp relu sigmoid tanh silu mish gelu_erf gelu_tanh scale add mul
    reduce_sum reduce_mean reduce_max softmax causal_mask layer_norm rms_norm matmul vecmat conv2d
    fused_matmul_bias_relu max_pool2d upsample embed rope log sqrt softplus leaky_relu clamp div elu
    compensated_sum log_softmax group_norm conv3d conv_transpose2d attention swiglu add_rms_norm topk
    softmax_backward";

/// At 1080p and at 4K, with every row whole and nothing to scroll.
pub(super) fn assert_fits_the_screen(browser: &Browser, rows: usize) {
    let whole = "[...document.querySelectorAll('.matrix tbody tr')].filter(row => {
        const [it, frame] = [row, row.closest('.scroll')].map(it => it.getBoundingClientRect());
        return it.height > innerHeight / 50 && it.bottom <= frame.bottom && it.right <= frame.right;
    }).length";
    for (width, height) in [(3840, 2160), (1920, 1080)] {
        browser.resize(width, height);
        let size = "[document.documentElement.scrollWidth, document.documentElement.scrollHeight]";
        assert_eq!(browser.evaluate(size), json!([width, height]));
        assert_eq!(browser.evaluate(whole), rows);
    }
}

/// One of each kind of page, and the page of the first cell for each of these queries.
fn pages(server: &Server, queries: &[&str]) -> Vec<String> {
    let cell = |query: &&str| server.json(&format!("/api/v1/cells?{query}"))["cells"][0].take();
    let cells: Vec<Value> = queries.iter().map(cell).collect();
    let run = string(&cells[0]["run"]);
    let fixed = ["/", "/?view=ops", "/wall", "/op/reduce_sum", "/runs", "/diff", "/collectors"];
    let pages = fixed
        .map(str::to_owned)
        .into_iter()
        .chain([format!("/runs/{run}"), format!("/diff?after={run}")]);
    pages.chain(cells.iter().map(|it| format!("/cell/{}", string(&it["id"])))).collect()
}

#[test]
fn every_page_is_accessible_and_fits_a_desk_and_a_phone_in_both_themes() {
    let axe =
        std::env::var("CONGRUENCE_TEST_AXE").map(|path| std::fs::read_to_string(path).unwrap());
    have("axe-core, whose script CONGRUENCE_TEST_AXE names,", axe.is_ok());
    let Some((axe, browser)) = axe.ok().zip(Browser::start()) else { return };
    let (lab, server) = broken_lab();
    lab.write("status.json", crate::import::LLAMATOV);
    lab.json("import status.json");
    lab.json("waive --kernel sum --suite normal --owner ops --reason known --expires 30d");
    lab.json("sweep --config built-in.toml --kernel tanh_cpu_native --dtype f16");
    lab.json("collect --config built-in.toml --kernel neg_cpu --timing");
    let queries = [
        "kernel=sum",
        "axis=migration&claimed=false",
        "claimed=true",
        "outcome=skipped",
        "op=tanh",
        "op=neg",
    ];
    let (vacant, mut urls) = (Scratch::new(), pages(&server, &queries));
    let empty = vacant.serve();
    urls = urls.into_iter().map(|page| server.url.clone() + &page).collect();
    urls.extend([empty.url.clone(), format!("{}/cell/abcdef", server.url)]);

    let audit =
        "axe.run({ resultTypes: ['violations'] }).then(it => [it.passes.length > 5, it.violations
        .filter(it => ['serious', 'critical'].includes(it.impact))
        .map(it => [it.id, it.nodes[0].html, it.nodes[0].failureSummary])])";
    for url in &urls {
        browser.open(url);
        browser.evaluate(&format!("void (() => {{ {axe} }})()"));
        let mut backgrounds = Vec::new();
        for (width, theme) in [(1440, "light"), (1440, "dark"), (375, "light"), (375, "dark")] {
            browser.resize(width, 900);
            let scheme =
                json!({ "features": [{ "name": "prefers-color-scheme", "value": theme }] });
            browser.devtools("Emulation.setEmulatedMedia", scheme);
            let found = browser.evaluate(audit);
            assert_eq!(found, json!([true, []]), "{url} at {width} in {theme}");
            assert_eq!(
                browser.evaluate("document.documentElement.scrollWidth <= innerWidth"),
                true,
                "{url} at {width}"
            );
            backgrounds.push(browser.evaluate("getComputedStyle(document.body).backgroundColor"));
        }
        browser.click("#theme");
        let switched = browser.evaluate("getComputedStyle(document.body).backgroundColor");
        assert!(backgrounds[0] != backgrounds[1] && switched == backgrounds[0], "{url}");
        browser.evaluate("localStorage.clear()");
        let outside = "performance.getEntriesByType('resource').filter(it => !it.name.startsWith(origin)).length";
        assert_eq!(browser.evaluate(outside), 0);
        let complaints = browser.complaints();
        assert_eq!(
            complaints.lines().count(),
            usize::from(url.ends_with("abcdef")),
            "{url}: {complaints:?}"
        );
    }
}

#[test]
fn a_fleets_wall_fits_with_every_backend_and_more_trouble_than_it_has_room_for() {
    let Some(browser) = Browser::start() else { return };
    let (scratch, [good, bad]) = (Scratch::new(), sums([FORWARD, SHORT]));
    let places = || {
        let kinds = [Some(Variant::Strict), Some(Variant::Native), None];
        let lanes = move |op: &'static str| {
            Backend::ALL.iter().flat_map(move |&it| kinds.map(|kind| (op, it, kind)))
        };
        // Saying where in the fleet they fail takes the room of the others.
        A_SCREENFUL.split_whitespace().take(38).flat_map(lanes)
    };
    for (host, run, hours) in
        [(0, &good, 25), (0, &bad, 1)].into_iter().chain((1..9).map(|it| (it, &good, 40)))
    {
        let run = run.hours_ago(hours).named(&format!("a-host-with-a-long-name-{host}"));
        let run = run.with_copies(places(), |cell, (op, backend, variant)| {
            (cell.op, cell.backend, cell.variant) = (Some(op.to_string()), backend, variant);
            cell.verdict.total_floats = Some(1 << 40);
            if host > 6 {
                (cell.device, cell.verdict) =
                    (None, Verdict::error("No driver. ".repeat(host * 5)));
            }
        });
        run.into_ledger(&scratch);
    }
    scratch.write("status.json", crate::import::LLAMATOV);
    scratch.json("import status.json");
    let server = scratch.serve();
    browser.open(&format!("{}/wall?a=1&b=1&c=1", server.url));
    assert_eq!(browser.texts("#news .words"), ["▼ 456 broke"]);
    assert_eq!(browser.texts(".spreads b").len(), 4);
    assert_fits_the_screen(&browser, 38);
    let cut = "[...document.querySelectorAll('.banner > *, .card')].filter(it => it.scrollWidth > it.clientWidth).length";
    assert_eq!(browser.evaluate(cut), 0);
    let screenshot = browser.runtime.block_on(browser.client.screenshot()).unwrap();
    std::fs::write(concat!(env!("CARGO_TARGET_TMPDIR"), "/wall.png"), screenshot).unwrap();
}

#[test]
fn text_from_a_ledger_or_a_url_stays_text_and_breaks_no_layout() {
    let Some(browser) = Browser::start() else { return };
    let markup =
        r#"</title></svg></textarea>"'><img src=x onerror=ran=1><script>ran=1</script>`<u>`&amp;"#;
    let (scratch, [run]) = (Scratch::new(), sums([SHORT]));
    let text = || format!("{markup}{}", "W".repeat(300));
    let run = run.named(markup).with_copies(0..4, |cell, nth| match nth {
        0 => {
            (cell.device, cell.driver, cell.shape, cell.oracle) =
                (Some(text()), Some(text()), Some(text()), text());
            let verdict = &mut cell.verdict;
            (verdict.tolerance, verdict.owner) = (Some(text()), Some(text()));
            (verdict.notes, verdict.tightest, verdict.worst[0].ours) =
                (vec![text()], vec![text()], text());
            let confidence = Confidence::Likely;
            verdict.causes =
                vec![Cause { cause: text(), confidence, evidence: text(), remedy: text() }];
        }
        1 => (cell.op, cell.kernel) = (None, text()),
        2 => cell.op = Some(format!("../{markup}?#%")),
        _ => {
            (cell.backend, cell.device, cell.verdict) =
                (Backend::Cuda, None, Verdict::error(text()))
        }
    });
    run.hours_ago(25).into_ledger(&scratch);
    run.hours_ago(1).into_ledger(&scratch);
    scratch.write("old.cu", "__global__ void k_relu(float *x) { x[0] = 1; }");
    scratch.write("new.cu", format!("__global__ void k_relu(float *x) {{ printf({markup:?}); }}"));
    scratch.verdict("check-source old.cu new.cu --record");
    let mut waive = scratch.command("waive --status FAIL --expires 30d");
    assert!(waive.args(["--owner", markup, "--reason", markup]).output().unwrap().status.success());

    let server = scratch.serve();
    let queries = [
        "axis=runtime",
        "axis=runtime&offset=1",
        "axis=runtime&offset=2",
        "outcome=error",
        "axis=migration",
    ];
    let mut paths = pages(&server, &queries);
    paths.retain(|it| it != "/diff");
    browser.open(&server.url);
    let links = browser.evaluate(
        "[...document.querySelectorAll('.matrix tbody th a')].map(it => it.getAttribute('href'))",
    );
    paths.extend(list(&links).iter().map(|it| string(it).to_owned()).filter(|it| it != "/op/relu"));
    paths.push(
        string(&browser.evaluate(&format!("'/?q=' + encodeURIComponent({markup:?})"))).to_owned(),
    );
    for (path, width) in paths.iter().flat_map(|it| [(it, 1920), (it, 375)]) {
        browser.resize(width, 1080);
        browser.open(&(server.url.clone() + path));
        let found =
            "[document.body.textContent.includes('<script>ran=1</script>'), 'ran' in window,
            document.querySelectorAll('main :is(img, script, u)').length,
            document.documentElement.scrollWidth <= innerWidth]";
        assert_eq!(browser.evaluate(found), json!([true, false, 0, true]), "{path} at {width}");
        assert_eq!(browser.complaints(), "", "{path}");
    }
    browser.open(&format!("{}/wall", server.url));
    assert_fits_the_screen(&browser, 4);
}
