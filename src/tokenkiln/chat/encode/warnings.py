"""What a chat flow tells of the rows that its template or its trainer could not take."""


def chat_warnings(noted: dict[str, int], dropped: dict[str, int]) -> list[str]:
    def listed(suffix: str) -> str:
        return ", ".join(
            f"{name.removesuffix(suffix).replace('_', ' ')} in {rows:,} row(s)"
            for name, rows in noted.items()
            if name.endswith(suffix)
        )

    def rows(counts: dict[str, int], name: str) -> str:
        return f"{counts[name]:,} row(s)" if name in counts else ""

    remedy = "Use `chat_template: chatml`, or set `unsupported: drop` to leave such rows out."
    problems = [
        (listed("_as_text"), f"The template can't express {{}}, so that is plain text. {remedy}"),
        (listed("_left_out"), f"The template leaves out {{}}. {remedy}"),
        (
            rows(dropped, "turn_not_rendered"),
            "Dropped {} where the template leaves out a whole turn. Try another `chat_template`.",
        ),
        (
            rows(dropped, "turns_out_of_order"),
            "Dropped {} where user and assistant don't take turns, as the template demands. "
            "`chat_template: chatml` takes any order.",
        ),
        (
            rows(dropped, "spells_control_token"),
            "Dropped {} that spell a control token, which TRL would take for a real one. "
            "To keep them, change the spelling with `replace`.",
        ),
        (
            rows(dropped, "prompt_rendered_otherwise"),
            "Dropped {} whose prompt the template writes otherwise once it is answered, so that "
            "TRL would train on the prompt. Try another `chat_template`.",
        ),
        (
            rows(dropped, "untrained_answer"),
            "Dropped {} with an answer that is to carry no loss, since Cortex's trainer trains on "
            "every answer. Without the format `cortex`, they are kept.",
        ),
        (
            rows(noted, "malformed_tags"),
            "In {}, <think> or <answer> tags are malformed, and are kept as plain text.",
        ),
        (
            rows(noted, "unfilled_placeholders"),
            "In {}, an answer holds {{{{name}}}} or {{{{author}}}}. To fill them in, give the "
            "source `identity: {{name: ..., author: ...}}`.",
        ),
    ]
    return [warning.format(found) for found, warning in problems if found]
