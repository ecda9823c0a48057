//! Recognises the stock `setup` and `teardown`, whose effect needs no pod. Any doubt makes a script the user's own.

/// How scripts learnt their directory before there was `VOL_DIR`: statements, and the variable that they set.
const PREAMBLES: [(&str, &str); 2] = [
    ("path=$1", "$path"),
    (
        "while getopts m:s:p: opt; do; case $opt in; p); absolutePath=$OPTARG; s); sizeInBytes=$OPTARG; \
         m); volMode=$OPTARG; esac; done",
        "$absolutePath",
    ),
];

/// What a stock `setup` does beyond making the directory with mode 0777.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct StockSetup {
    pub parent_mode: Option<u32>,
}

pub(crate) fn stock_setup(script: &str) -> Option<StockSetup> {
    let parent_mode = match essence(script).strip_prefix("mkdir -m 0777 -p $VOL_DIR")? {
        "" => None,
        "; chmod 700 $VOL_DIR/.." => Some(0o700),
        "; chmod 701 $VOL_DIR/.." => Some(0o701),
        _ => return None,
    };
    Some(StockSetup { parent_mode })
}

pub(crate) fn is_stock_teardown(script: &str) -> bool {
    essence(script) == "rm -rf $VOL_DIR"
}

/// The statements that act, in one spelling.
fn essence(script: &str) -> String {
    let lines = script.lines().map(|line| {
        let words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
        words.collect::<Vec<_>>().join(" ").replace(['"', '{', '}'], "")
    });
    let lines: Vec<String> = lines.collect();
    let statements = lines.iter().flat_map(|line| line.split(';')).map(str::trim);
    let statements: Vec<&str> = statements.filter(|text| !matches!(*text, "" | "set -eu" | "set -e")).collect();
    let text = statements.join("; ");
    let modernised = PREAMBLES.iter().find_map(|(preamble, variable)| {
        Some(text.strip_prefix(preamble)?.strip_prefix("; ")?.replace(variable, "$VOL_DIR"))
    });
    modernised.unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_options(body: &str) -> String {
        let arms = [("p", "absolutePath"), ("s", "sizeInBytes"), ("m", "volMode")];
        let arms = arms.map(|(flag, variable)| format!("\t{flag})\n\t{variable}=$OPTARG\n\t;;\n")).concat();
        format!("#!/bin/sh\nwhile getopts \"m:s:p:\" opt\ndo\n  case $opt in\n{arms}  esac\ndone\n\n{body}")
    }

    #[test]
    fn every_shipped_setup_is_stock_however_it_is_laid_out() {
        for (script, parent_mode) in [
            ("#!/bin/sh\nset -eu\nmkdir -m 0777 -p \"$VOL_DIR\"".to_owned(), None),
            ("\r\n  #!/bin/sh\r\n\tset  -eu \r\n\r\n  mkdir -m 0777 -p \"$VOL_DIR\" # open\r\n".to_owned(), None),
            ("set -eu\nmkdir -m 0777 -p \"${VOL_DIR}\"\nchmod 700 \"${VOL_DIR}/..\"\n".to_owned(), Some(0o700)),
            ("#!/bin/sh\npath=$1\nmkdir -m 0777 -p ${path}".to_owned(), None),
            (with_options("mkdir -m 0777 -p ${absolutePath}"), None),
            (with_options("mkdir -m 0777 -p ${absolutePath}\nchmod 701 ${absolutePath}/.."), Some(0o701)),
        ] {
            assert_eq!(stock_setup(&script), Some(StockSetup { parent_mode }), "{script}");
        }
    }

    #[test]
    fn any_other_effect_makes_a_setup_the_users_own() {
        for script in
            ["", "mkdir -m 0770 -p $VOL_DIR", "mkdir -m 0777 -p $VOL_DIR/data", "mkdir -m 0777 -p $VOL_DIR; sync"]
        {
            assert_eq!(stock_setup(script), None, "{script}");
        }
    }

    #[test]
    fn a_teardown_that_may_keep_data_is_never_taken_for_stock() {
        assert!(is_stock_teardown("#!/bin/sh\nset -eu\nrm -rf \"${VOL_DIR}\"\n"));
        assert!(is_stock_teardown(&with_options("rm -rf ${absolutePath}")));
        for script in [
            "",
            "#!/bin/sh\n# rm -rf \"$VOL_DIR\"",
            "exit 0\nrm -rf $VOL_DIR",
            "rm -rf $VOL_DIR/*",
            "rm -rf '$VOL_DIR'",
            "rm -rf ${VOL_DIR}#old",
            "tar cf /tmp/a $VOL_DIR && rm -rf $VOL_DIR",
        ] {
            assert!(!is_stock_teardown(script), "{script}");
        }
    }
}
