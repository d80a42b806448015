import java.sql.*;
import java.util.*;

/** Prints what a BI tool would ask of the JDBC driver, a line for each question. */
public class Clients {
    static void show(String label, ResultSet rows, String... columns) throws SQLException {
        List<String> found = new ArrayList<>();
        while (rows.next()) {
            List<String> cells = new ArrayList<>();
            for (String column : columns) cells.add(rows.getString(column));
            found.add(String.join(":", cells));
        }
        System.out.println(label + "=" + String.join(",", found));
    }

    public static void main(String[] arguments) throws Exception {
        try (Connection con = DriverManager.getConnection(arguments[0], "clusterql", "s\u00e9same")) {
            DatabaseMetaData meta = con.getMetaData();
            show("catalogs", meta.getCatalogs(), "TABLE_CAT");
            show("schemas", meta.getSchemas(), "TABLE_SCHEM");
            show("tables", meta.getTables(null, "main", "%e%s", new String[] {"TABLE", "VIEW"}), "TABLE_NAME", "TABLE_TYPE");
            show("remarks", meta.getTables(null, null, "owners", null), "REMARKS");
            show("columns", meta.getColumns(null, "main", "owners", "%"), "COLUMN_NAME", "TYPE_NAME", "IS_NULLABLE");
            show("decimal", meta.getColumns(null, "main", "owners", "fee"), "COLUMN_SIZE", "DECIMAL_DIGITS");
            show("primary", meta.getPrimaryKeys(null, "main", "pets"), "COLUMN_NAME", "KEY_SEQ");
            show("foreign", meta.getImportedKeys(null, "main", "pets"), "FKCOLUMN_NAME", "PKTABLE_NAME", "PKCOLUMN_NAME");
            show("indexes", meta.getIndexInfo(null, "main", "pets", false, true), "COLUMN_NAME", "NON_UNIQUE");
            show("types", meta.getTypeInfo(), "TYPE_NAME");
            show("functions", meta.getFunctions(null, "main", "%"), "FUNCTION_NAME");
            show("procedures", meta.getProcedures(null, "main", "%"), "PROCEDURE_NAME");
            show("privileges", meta.getTablePrivileges(null, "main", "pets"), "PRIVILEGE");
            System.out.println("keywords=" + meta.getSQLKeywords().isEmpty());
            System.out.println("session=" + con.getSchema() + "," + con.getTransactionIsolation() + "," + con.isValid(5));

            // After five runs the driver prepares on the server, and asks for binary.
            PreparedStatement fit = con.prepareStatement(
                "SELECT count(DISTINCT cluster) AS k, max(born) AS born, max(fee) AS fee "
                + "FROM kmeans('customers', ?), pets, owners WHERE born < ? AND name = ?");
            for (int run = 0; run < 8; run++) {
                fit.setInt(1, 2 + run % 2);
                fit.setDate(2, java.sql.Date.valueOf("2021-01-01"));
                fit.setString(3, "Ada");
                show("run" + run, fit.executeQuery(), "k", "born", "fee");
            }
            ResultSet owner = con.createStatement().executeQuery("FROM owners WHERE id = 1");
            owner.next();
            System.out.println("tags=" + Arrays.toString((Object[]) owner.getArray("tags").getArray()));
            System.out.println("described=" + owner.getMetaData().getColumnTypeName(3) + "," + owner.getObject("home"));

            con.setAutoCommit(false);
            con.setReadOnly(true);
            Statement slow = con.createStatement();
            slow.setFetchSize(1000);
            ResultSet many = slow.executeQuery("FROM range(25000)");
            long sum = 0;
            while (many.next()) {
                sum += many.getLong(1);
                if (many.getRow() == 1500) con.createStatement().executeQuery("SELECT 1");
            }
            con.commit();
            System.out.println("sum=" + sum);
        }
    }
}
