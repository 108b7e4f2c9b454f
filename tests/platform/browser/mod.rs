//! `-o html` in a real browser. It needs Chromium and chromedriver.

mod driver;

use safeops_lab::{Lab, Options, json};

use crate::PLUGIN;
use crate::formats::{hostile, scc_fit};
use driver::Browser;

const PHONE: u32 = 360;

/// It logged nothing, asked for nothing but itself, and fits the screen.
fn assert_sound(browser: &Browser, width: u32) {
    assert_eq!(json!(browser.console()), json!([]));
    let mut requests = browser.requests();
    requests.retain(|url| !url.starts_with("data:"));
    assert!(matches!(&requests[..], [page] if page.ends_with("/report.html")), "{requests:?}");
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), width);
}

#[test]
#[ignore = "needs chromedriver"]
fn a_hostile_name_is_shown_and_its_fix_is_copied() {
    let browser = Browser::open(&scc_fit(&hostile(), "-o=html").expect_code(1).stdout, PHONE);
    assert!(browser.texts(".finding > summary")[0].contains("<img src=x>]]>&\"[a](//b)"));
    assert_eq!(browser.evaluate("document.images.length"), 0);
    browser.click(".copy");
    let selected = browser.evaluate("getSelection().toString()");
    assert!(selected.as_str().unwrap().contains("runAsUser: null"), "{selected}");
    assert_sound(&browser, PHONE);
}

#[test]
#[ignore = "needs chromedriver"]
fn a_cell_of_the_grid_and_a_node_lead_to_their_finding() {
    let lab = Lab::start(Options::default());
    let shop = lab.exact_scope("shop");
    let [a, _] = shop.nodes(["node-a", "node-b"]);
    shop.run_on(shop.deployment("cart", 1), &a);
    shop.run(shop.pdb("cart", json!({"minAvailable": 1})));
    let mut config = lab.admin().config();
    let context = config["contexts"][0]["context"].take();
    config["contexts"] =
        (0..12).map(|n| json!({"name": format!("prod-{n}"), "context": context})).collect();
    config["current-context"] = json!("prod-0");
    let audit = lab.cmd(PLUGIN).kubeconfig(lab.file("kubeconfig", &config.to_string()));
    let html = audit.args(["audit", "--contexts=prod-*", "-o=html"]).run().expect_code(1).stdout;

    for width in [1280, PHONE] {
        let browser = Browser::open(&html, width);
        let assert_shows = |context: &str| {
            let [finding] = browser.texts(".finding:target").try_into().unwrap();
            for part in [context, "cart", "  replicas: 2"] {
                assert!(finding.contains(part), "{part} is not in {finding}");
            }
            let top =
                browser.evaluate("document.querySelector(':target').getBoundingClientRect().top");
            assert!((0.0..800.0).contains(&top.as_f64().unwrap()), "{top}");
        };
        assert_eq!(browser.texts(".grid tbody tr").len(), 12);
        assert_eq!(browser.texts(".finding figure"), [""; 0]);

        browser.click(".grid a[data-context=prod-7][data-check=drain]");
        assert_shows("prod-7");
        assert!(browser.texts(".finding").iter().all(|text| text.contains("prod-7")));

        let first = browser.texts(".map h3").remove(0);
        browser.click(".map a.error[title=node-a]");
        assert_shows(&first);
        assert_eq!(browser.texts(".finding.error").len(), 12);

        browser.type_into("input", "shop PROD-3");
        assert_eq!(browser.texts(".finding.error").len(), 1);
        assert_sound(&browser, width);
    }
}
