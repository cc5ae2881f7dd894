//! Answers that are read as the settings say.

use payonce::gateway::{Answer, Gateway};
use payonce::payment::Status::{Declined, Pending, Succeeded};
use serde_json::json;

use crate::fitted::Fitted;
use crate::rig::{doubt, not_run, run, said};

#[test]
fn fields_and_words_are_found_where_the_settings_say() {
    let fitted = Fitted::new(
        r#"url = "http://HOST/"
        [gateway.answers]
        http = { 422 = "declined", 503 = "not_run", 404 = "doubt" }
        proves_nothing_ran = [503]
        id = "/data/0/ref"
        status = "/ok"
        amount = "/data/0/sum"
        amount_unit = "major"
        succeeded = ["true"]
        declined = ["false"]
        reason = ["/errors/0"]
        result = { fee = "/fee", card = "/card", absent = "/absent" }"#,
    );
    let body =
        |sum| format!(r#"{{"ok":true,"data":[{{"ref":7,"sum":{sum}}}],"fee":0.30,"card":{{}}}}"#);
    run(async {
        for sum in ["19.9", "\"19.90\""] {
            let success = said(fitted.meet("201", body(sum)).await, Succeeded);
            assert_eq!(success.payment_id.unwrap(), "7");
            let result = r#"{"status":"succeeded","fee":0.30}"#;
            assert_eq!(success.result.unwrap(), result);
        }
        for sum in ["1990", "19.09", "199"] {
            doubt(fitted.meet("200", body(sum)).await, "amount differs");
        }
        let decline = fitted.meet("422", json!({"errors": ["no funds"]})).await;
        assert_eq!(said(decline, Declined).reason.unwrap(), "no funds");
        not_run(fitted.meet("503", "").await, "503");
        doubt(fitted.meet("404", "").await, "404");
        doubt(fitted.meet("500", "").await, "500");
    });
}

#[test]
fn a_bare_2xx_succeeds_only_where_nothing_speaks_against_it() {
    let fitted = Fitted::new(
        r#"url = "http://HOST/"
        lookup_url = "http://HOST/?key={key}"
        answers.http = { 2xx = "succeeded", 202 = "pending" }"#,
    );
    run(async {
        assert_eq!(
            said(fitted.meet("204", "").await, Succeeded).payment_id,
            None
        );
        said(fitted.meet("200", "OK").await, Succeeded);
        said(fitted.meet("202", "").await, Pending);
        said(
            fitted.meet("200", json!({"status": "declined"})).await,
            Declined,
        );
        doubt(
            fitted.meet("200", json!({"status": "error"})).await,
            "without a status",
        );
        doubt(
            fitted.meet("200", json!({"amount": 500})).await,
            "amount differs",
        );
        for nothing_found in ["", "[]", "{}", r#"{"results":[]}"#] {
            fitted.service.answer("200", nothing_found);
            assert_eq!(fitted.look_up(None).await, None);
        }
    });
}

#[test]
fn an_echoed_secret_is_masked_before_it_is_cut() {
    let fitted = Fitted::new(
        r#"url = "http://shop:s3cret-password@HOST/?api_key=s3cret-query"
        secret_headers = { X-Auth = "Token s3cret/header" }
        answers.result = { echo = "/message" }"#,
    );
    let basic = "c2hvcDpzM2NyZXQtcGFzc3dvcmQ=";
    run(async {
        for secret in [
            "s3cret-password",
            "s3cret-query",
            r"s3cret\/header",
            "s3cret%2Fheader",
            basic,
        ] {
            let padding = "x".repeat(192);
            let body = format!(r#"{{"id":"{secret}","message":"{padding}{secret}"}}"#);
            for status in ["400", "402"] {
                let answer = format!("{:?}", fitted.meet(status, &body).await);
                assert!(answer.contains("x[secret]"), "{answer}");
                assert!(
                    !answer.contains("s3cret") && !answer.contains("c2hv"),
                    "{answer}"
                );
            }
        }
    });
}

#[test]
fn only_a_503_holds_all_calls_back() {
    run(async {
        for (head, holds) in [
            ("429 \r\nretry-after: 60", false),
            ("503 \r\nretry-after: Fri, 01 Jan 2100 00:00:00 GMT", true),
            ("202 \r\nretry-after: 60", false),
            ("429", false),
        ] {
            let fitted = Fitted::new("url = 'http://HOST/'");
            let answer = fitted.meet(head, "").await;
            assert_eq!(matches!(answer, Answer::NotRun(_)), head.starts_with("429"));
            assert_eq!(fitted.gateway.pace().is_held(), holds, "{head}");
        }
    });
}

#[test]
fn nothing_of_a_urls_query_or_login_is_echoed_however_it_is_escaped() {
    let fitted = Fitted::new(
        r#"url = "http://s3cret-user:x@HOST/?subscription-key=s3cret-one&code=s3cret%2Ft+o==&s3cret-bare&k=s3cr"
        lookup_url = "http://HOST/{key}?sig=s3cret-lookup"
        health_url = "http://HOST/health?h=s3cret-health"
        answers.result = { echo = "/message" }"#,
    );
    run(async {
        for echo in [
            "s3cret-user",
            "s3cret-one",
            "s3cret%2Done",
            "s3cret%2Ft+o==",
            "s3cret/t o==",
            r"s3cret\\/t+o==",
            "s3cret%2ft%2bo%3d%3d",
            "s3cret%252Ft%252Bo%253D%253D",
            "s3cret-bare",
            "k=s3cr",
            "k%3Ds3cr",
            "s3cret-lookup",
            "s3cret-health",
        ] {
            let body = format!(r#"{{"id":"{echo}","status":"declined","message":"é 5%{echo}é"}}"#);
            for status in ["200", "400", "402"] {
                let answer = format!("{:?}", fitted.meet(status, &body).await);
                assert!(answer.contains("é 5%[secret]é"), "{answer}");
                assert!(!answer.contains("s3cr"), "{answer}");
            }
            fitted.service.answer("200", &body);
            let found = format!("{:?}", fitted.look_up(None).await.unwrap());
            assert!(!found.contains("s3cr"), "{found}");
        }
    });
}

#[test]
fn a_payment_id_keeps_a_merchants_name_that_is_in_the_query() {
    let fitted = Fitted::new("url = 'http://HOST/?merchant=acme-shop'");
    run(async {
        let body = r#"{"id":"acme-shop-81","status":"succeeded"}"#;
        let answer = format!("{:?}", fitted.meet("200", body).await);
        assert!(answer.contains("acme-shop-81"), "{answer}");
    });
}

const PIECES: &str = r#"url = "http://HOST/?code=Az7hiddenA/12+ab==&auth=Bearer%20Br7hiddenB&a=1;sig=Se7hiddenC&t=Tp7hiddenD-{account}&q=Ap'HIDDEN<1234&subscription-key=Lo7hiddenE0123456789&mode=PAYMENT&v=2024-01-01&ref={reference?}"
    secret_headers = { A = 'Token token="Hd7hiddenF"', Cookie = "session=hiddenlower; shop=acme12345", B = "Bearer sk_51Habc12345XYZ0987654321" }
    answers.result = { echo = "/message" }"#;

#[test]
fn a_piece_of_a_secret_is_masked_in_any_case_or_encoding() {
    let fitted = Fitted::new(PIECES);
    run(async {
        for echo in [
            "Tp7hiddenD-shop",
            "bad token Br7hiddenB",
            "bad sig Se7hiddenC",
            "bad token Hd7hiddenF",
            "no session hiddenlower",
            r"Az7hiddenA/12+ab\\u003d\\u003d",
            "q=Ap&#x27;HIDDEN&lt;1234",
            "az7hiddena",
            "LO7HIDDENE0123456789",
            "key Lo7hiddenE01 is wrong",
            "no route for /?code=Az7hidde...",
        ] {
            let body = format!(r#"{{"id":"/?x={echo}","message":"{echo}"}}"#);
            let answer = format!("{:?}", fitted.meet("402", &body).await);
            assert!(answer.contains("[secret]"), "{answer}");
            assert!(!answer.to_lowercase().contains("hidd"), "{answer}");
        }
    });
}

#[test]
fn ordinary_reasons_and_ids_are_not_taken_for_pieces_of_secrets() {
    let fitted = Fitted::new(PIECES);
    run(async {
        for (id, reason) in [
            ("acme12345-81", "Bearer token or session has expired"),
            (
                "pi_3Nabc12345XYZ77",
                "pi_3Nabc12345XYZ77 has no active subscription",
            ),
            (
                "cGF5XzE=",
                "payment declined on 2024-01-02: bad reference for this account",
            ),
        ] {
            let body = format!(r#"{{"id":"{id}","message":"{reason}"}}"#);
            let answer = format!("{:?}", fitted.meet("402", &body).await);
            assert!(answer.contains(id) && answer.contains(reason), "{answer}");
            assert!(!answer.contains("[secret]"), "{answer}");
        }
    });
}
