FROM stockade/agent

COPY agent.py index.html /opt/agent/
# Only the skills named here are in the image; the agent cannot see the others.
COPY skills/summarise /opt/agent/skills/summarise
COPY skills/release-notes /opt/agent/skills/release-notes

CMD ["python3", "/opt/agent/agent.py"]
