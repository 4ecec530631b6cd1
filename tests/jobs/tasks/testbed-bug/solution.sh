set -e
git apply -v - <<'EOF'
--- a/spans.py
+++ b/spans.py
@@ -4,3 +4,3 @@
         if merged and start <= merged[-1][1]:
-            merged[-1] = (merged[-1][0], end)
+            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
         else:
EOF
