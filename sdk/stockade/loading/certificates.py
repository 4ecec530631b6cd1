"""Reads a PEM file of certificate authorities."""

import re
import ssl

from stockade.errors import InvalidInput
from stockade.loading.lookalikes import disguise
from stockade.loading.text_file import located, read_text


def read_authorities(path: str) -> str:
    """Raises InvalidInput unless every certificate loads: OpenSSL passes over a damaged one without a word."""
    # Only the certificates count, and the comments of a bundle come in any encoding.
    text = read_text(path, errors="replace")
    blocks = list(re.finditer(r"(?ms)^[^\n#]*BEGIN\WCERTIFICATE.*?(?:END\WCERTIFICATE[^\n]*|\Z)", text))
    if not blocks or "PRIVATE KEY-----" in text:
        raise InvalidInput(f"{path} must hold PEM certificates, and no private key.")
    trial = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for block in blocks:
        try:
            # As the gate loads it.
            trial.load_verify_locations(cadata=block[0].encode("ascii", "ignore").decode())
        except ssl.SSLError:
            cause = disguise(block[0]) or "Copy it again whole, with its lines as they are and not indented."
            line = text.count("\n", 0, block.start()) + 1
            raise InvalidInput(located(path, line, f"The certificate that starts here is damaged. {cause}")) from None
    return text
