"""What the formats are given by a chat flow."""

from dataclasses import dataclass, field

from tokenkiln.chat.read.conversation import Json
from tokenkiln.chat.templates.template import ChatTemplate
from tokenkiln.formats.export import Export


@dataclass(frozen=True)
class ChatExport(Export):
    template: ChatTemplate = field(kw_only=True)
    variables: Json = field(kw_only=True)
    """The recipe's values for the template."""
