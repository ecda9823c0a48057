//! The part of Go's `text/template` that can name a directory: all but nested templates and escaping for the web.

mod evaluate;
mod functions;
mod parse;

use crate::Claim;

/// Also bounds how deep a pattern can nest, and with it our recursion.
const MAX_PATTERN: usize = 1024;

/// What `.PVC.Labels.name` is when the claim has no such label. `index` gives an empty string either way.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MissingKeys {
    Fail,
    /// They can be tested. Printing one fails, where Go would name a directory `<no value>`.
    AreFalse,
}

pub(crate) fn render(pattern: &str, claim: &Claim, missing_keys: MissingKeys) -> Result<String, String> {
    if pattern.len() > MAX_PATTERN {
        return Err(format!("it is longer than {MAX_PATTERN} bytes"));
    }
    evaluate::render(&parse::template(pattern)?, claim, missing_keys)
}

#[cfg(test)]
mod tests {
    use lso_api::volume::ClaimRef;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn output(pattern: &str) -> Result<String, String> {
        let claim = Claim {
            id: ClaimRef { namespace: "shop".to_owned(), name: "db".to_owned(), uid: "12345".to_owned() },
            labels: [("tier".to_owned(), "gold".to_owned())].into(),
            annotations: [("example.com/dir".to_owned(), "{{ x }}".to_owned())].into(),
            ..Claim::default()
        };
        render(pattern, &claim, MissingKeys::AreFalse)
    }

    #[test]
    fn patterns_give_what_go_gives() {
        for (pattern, expected) in [
            ("{{ .PVC.Namespace }}/{{.PVC.Name}}/{{ .PVName }}", "shop/db/pvc-12345"),
            ("{{ .PVC.Labels.tier }}-{{ .PVC.UID }}", "gold-12345"),
            (r#"{{ index .PVC.Annotations "example.com/dir" }}"#, "{{ x }}"),
            ("{{ index .PVC.Labels `none` }}|{{ `}}` }}", "|}}"),
            ("a \n{{- .PVC.Name -}}\n b{{/* why */}} {{- /* not */ -}} c", "adbbc"),
            (r#"{{ or (index .PVC.Labels "none") .PVC.Labels.none .PVC.Name }}"#, "db"),
            (r#"{{ if .PVC.Labels.none }}a{{ else if eq .PVC.Labels.tier "tin" "gold" }}b{{ else }}c{{ end }}"#, "b"),
            (r#"{{ if and .PVC.Labels (not (ne .PVC.Name "db")) }}yes{{ end }}"#, "yes"),
            ("{{ with .PVC.Labels.tier }}{{ . }}/{{ $.PVName }}{{ else }}none{{ end }}", "gold/pvc-12345"),
            ("{{ with .PVC }}{{ .Name }}{{ end }}", "db"),
            (r#"{{ .PVC.Name | printf "%s_%v%%" .PVC.Namespace }}"#, "shop_db%"),
            ("{{ slice .PVName 4 7 }} {{ slice .PVC.Name 1 }} {{ 1000 }}", "123 b 1000"),
            ("{{ $ns := .PVC.GetNamespace }}{{ if true }}{{ $ns = len $ns }}{{ end }}{{ $ns }}", "4"),
            ("{{ range $key, $value := .PVC.Labels }}{{ $key }}={{ . }}{{ else }}none{{ end }}", "tier=gold"),
            ("{{ with $tier := .PVC.Labels.tier }}{{ $tier }}{{ end }}{{ (.PVC).Name }}", "golddb"),
            (r#"{{ printf "%.3s|%03d|%-3s|%3v" .PVC.UID 7 "a" "b" }} {{ print "a" 1 2 }}"#, "123|007|a  |  b a1 2"),
            (
                r#"{{ if gt (len .PVC.Name) 1 }}long{{ end }}{{ le "b" "a" }} {{ urlquery "a/b c" }}"#,
                "longfalse a%2Fb+c",
            ),
            (
                r#"{{ .PVC.CreationTimestamp.Format "2006/01-02_1504" }} {{ .PVC.CreationTimestamp.Unix }}"#,
                "1970/01-01_0000 0",
            ),
        ] {
            assert_eq!(output(pattern).as_deref(), Ok(expected), "{pattern}");
        }
    }

    #[test]
    fn anything_else_is_refused_by_name() {
        for (pattern, cause) in [
            ("{{ .PVC.name }}", "no field .name; use one of Annotations, CreationTimestamp"),
            ("{{ .PVC.Labels.none }}", "the claim has no label or annotation \"none\""),
            ("{{ .PVC.Labels.my-key }}", "use index"),
            ("{{ .PVC.Labels }}", "cannot be printed"),
            ("{{ .PVC.Name | lower }}", "lower is not supported"),
            (r#"{{ template "a" }}"#, "template is not supported"),
            ("{{ if .PVName }}a{{ else }}{{ upper .PVName }}{{ end }}", "upper is not supported"),
            ("{{ if true }}{{ $a := 1 }}{{ end }}{{ $a }}", "$a is not declared"),
            (&format!("{{{{ $a := .PVName }}}}{}", "{{ $a = print $a $a }}".repeat(30)), "more than 1024 bytes"),
            ("{{ .PVName", "}} is missing"),
            ("{{ if .PVName }}", "{{ end }} is missing"),
            ("{{ end }}", "without if, with or range"),
            ("{{ }}", "a value is missing"),
            (r#"{{ printf "%x" .PVName }}"#, "%s"),
            ("{{ slice .PVC.Name 0 9 }}", "slice"),
            (&"(".repeat(2000), "longer than"),
        ] {
            let outcome = output(pattern);
            assert!(outcome.as_ref().is_err_and(|error| error.contains(cause)), "{pattern}: {outcome:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn text_around_any_action_is_kept_or_the_pattern_is_refused(
            action in r#"(if|else|end|range|:=|or|slice|printf|\.PVName|\.PVC|\{\{|\}\}|/\*|\*/|[ ()|"`\\$.é1-]){0,8}"#,
        ) {
            if let Ok(output) = output(&format!("<{{{{{action}}}}}>")) {
                prop_assert!(output.starts_with('<') && output.ends_with('>'));
            }
        }
    }
}
