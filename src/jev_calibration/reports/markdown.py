def render_markdown(result):
    return ""
